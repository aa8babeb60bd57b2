"""TensorFlow runs each rewritten GraphDef, and must get what it got from the original."""

import ml_dtypes
import numpy as np
import pytest

import tfckpt
from graphs import (
    Model,
    both_kinds,
    building,
    imported,
    nodes_of,
    parse,
    sparse_values,
    v1,
    value_of,
    variable,
)
from support import COMMAND, cli, cli_json, peak_memory

COLUMN = np.float32([[1], [0], [2], [0], [3], [4]])
ALL = np.arange(len(COLUMN))


@pytest.fixture
def ids():
    """A placeholder in a new default graph."""
    with building():
        yield v1().placeholder(np.int64, name="ids")


def model_of(folder, ids, *outputs, saver=None):
    return Model(folder, outputs, [{ids: ALL}, {ids: [0, 6]}, {ids: [-1]}], saver)


def gather(values, ids, name="w"):
    return v1().gather(v1().constant(values, name=name), ids, name=f"from_{name}")


# ---- Where TensorFlow's transform goes wrong ----


@both_kinds
def test_parts_of_one_variable_get_their_own_rows(tmp_path, ids, resource):
    lookup = v1().nn.embedding_lookup(variable("w", COLUMN, resource, parts=2), ids, "div")
    model = Model(tmp_path, [lookup], [{ids: ALL}])
    assert model.expected[0][0].tolist() == COLUMN.tolist()
    assert value_of(model.check_sparsified()["w/part_1/values"]).tolist() == [3, 4]


@pytest.mark.parametrize("op", ["ConcatV2", "Sum", "AddN", "Square", "AssignAdd"])
def test_a_weight_with_another_live_user_is_skipped(tf, tmp_path, ids, op):
    w = variable("w", COLUMN)
    user = {
        "ConcatV2": lambda: tf.concat([w, COLUMN], 0),
        "Sum": lambda: tf.reduce_sum(w),
        "AddN": lambda: tf.add_n([w, w]),
        "Square": lambda: tf.square(w),
        "AssignAdd": lambda: tf.identity(w.assign_add(COLUMN * 0)),
    }[op]()
    model = model_of(tmp_path, ids, tf.gather(w, ids), user, gather(COLUMN, ids, "other"))
    assert "other/HashTable" in model.check_sparsified({"w": f"({op})"})


def test_a_weight_that_is_an_input_or_an_output_is_skipped(tf, tmp_path, ids):
    w = tf.identity(tf.constant(COLUMN, name="w"), "read")
    model = model_of(tmp_path, ids, tf.gather(w, ids))
    model.check_sparsified({"w": "'read' is itself"}, inputs="ids,read")
    model.check_sparsified({"w": "'w' is itself"}, outputs=[*model.outputs, "w"])


def test_an_id_out_of_range_is_still_an_error(tf, tmp_path, ids):
    model = model_of(tmp_path, ids, gather(COLUMN, ids))
    assert model.expected[1:] == [tf.errors.InvalidArgumentError] * 2
    model.check_sparsified()
    with imported(parse(model.sparsify(range_check=False)), "group_deps") as running:
        assert running.run("from_w:0", {"ids:0": [-1, 5, 6]}).tolist() == [[0], [4], [0]]


def test_what_the_threshold_drops_is_reported(tmp_path, ids):
    values = np.float32([np.nan, -np.inf, 1e-5, -0.0, -3e-6, 1.1e-5])
    model = model_of(tmp_path, ids, gather(values, ids))
    assert value_of(model.check_sparsified()["w/indices"]).tolist() == ALL.tolist()
    result = model.sparsify(threshold=1e-5)
    assert value_of(nodes_of(parse(result))["w/indices"]).tolist() == [0, 1, 5]
    assert result.weights == [("w", None, 6, 3, 24, 36, 2, float(np.float32(1e-5)))]


@pytest.mark.parametrize("where", ["gather", "axis", "read", "weight", "after_read"])
def test_control_inputs_still_fire(tf, tmp_path, ids, where):
    allowed = v1().placeholder(bool)
    check = tf.Assert(allowed, [allowed])

    def guarded(place, make):
        with tf.control_dependencies([check] if where.endswith(place) else []):
            return make()

    w = guarded("weight", lambda: tf.constant(COLUMN, name="w"))
    read = guarded("read", lambda: tf.identity(w))
    axis = guarded("axis", lambda: tf.constant(0))
    params = w if where == "after_read" else tf.identity(read)
    output = guarded("gather", lambda: tf.raw_ops.GatherV2(params=params, indices=ids, axis=axis))
    with tf.control_dependencies([read]):
        output = tf.identity(output) if where == "after_read" else output
    model = Model(tmp_path, [output], [{ids: ALL, allowed: flag} for flag in (True, False)])
    assert model.expected[1] is tf.errors.InvalidArgumentError
    assert "w" not in model.check_sparsified()


@both_kinds
def test_gathers_of_one_weight_share_a_table(tf, tmp_path, ids, resource):
    w = variable("w", COLUMN, resource)
    outputs = [tf.gather(w, ids), tf.gather(w, 5 - ids), tf.gather(tf.identity(w), ids)]
    ops = [node.op for node in model_of(tmp_path, ids, *outputs).check_sparsified().values()]
    assert (ops.count("HashTable"), ops.count("LookupTableFind")) == (1, 3)


DTYPES = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16, np.int32, np.int64, np.uint8]


@pytest.mark.parametrize("id_dtype", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", [*DTYPES, np.bool_, np.complex64, object])
def test_every_shape_and_dtype(tf, tmp_path, dtype, id_dtype):
    with building():
        ids = v1().placeholder(id_dtype)
        outputs = []
        for i, shape in enumerate([(20,), (20, 1), (20, 4), (20, 2, 3)]):
            values = sparse_values(shape, np.int32 if dtype is object else dtype, i)
            if dtype is object:
                values = np.where(values, values.astype(bytes), b"").astype(object)
            elif dtype in DTYPES[:4]:
                values[3] = np.nan
            stored = v1().Variable(values, name=f"v{i}", use_resource=False)
            outputs += [gather(values, ids, f"w{i}"), tf.gather(stored, ids)]
            outputs.append(
                gather(np.full_like(values, b"" if dtype is object else 0), ids, f"z{i}")
            )
        feeds = [{ids: given} for given in (3, [], np.arange(20).reshape(4, 5), [20])]
        model = Model(tmp_path, outputs, feeds)
    model.check_sparsified()
    model.check_sparsified(threshold=1e-5)


@pytest.mark.parametrize("dtype", [*DTYPES, ml_dtypes.float8_e4m3fn])
@pytest.mark.parametrize("shape", [(300_000, 1), (9_000, 33), (4, 270_000)])
def test_rows_are_chosen_as_numpy_chooses_them(dtype, shape):
    values = sparse_values(shape, dtype)
    graph = v1().GraphDef(node=[{"name": "w", "op": "VariableV2"}, {"name": "ids"}])
    graph.node.add(name="gather", op="Gather", input=["w", "ids"])
    threshold = 99.5 if shape[1] == 33 else 2.5
    options = {"outputs": "gather", "input_checkpoint": {"w": values}, "threshold": threshold}
    sizes = np.abs(values.astype(np.float64))
    kept = (sizes >= threshold).any(axis=1)
    result = tfckpt.sparsify_gather(graph, **options)
    nodes = nodes_of(parse(result))
    assert value_of(nodes["w/indices"]).tolist() == (np.flatnonzero(kept).tolist() or [0])
    rows = nodes.get("w/rows", nodes["w/values"]).attr["value"].tensor.tensor_content
    assert rows.endswith(values[kept].tobytes())
    assert result.weights[0][-2:] == (np.count_nonzero(sizes[~kept]), sizes[~kept].max())


def test_parts_with_rows_wider_than_a_chunk(tmp_path, ids):
    values = np.zeros((6, 70_000), np.float32)
    values[[1, 4, 5], [0, 69_999, 66_000]] = 7
    lookup = v1().nn.embedding_lookup(variable("w", values, parts=2), ids, "div")
    nodes = Model(tmp_path, [lookup], [{ids: ALL}]).check_sparsified()
    assert value_of(nodes["w/part_1/indices"]).tolist() == [1, 2]


def test_only_axis_zero_is_rewritten(tf, tmp_path, ids):
    square = sparse_values((6, 6))
    fed_axis = v1().placeholder_with_default(0, [])
    outputs = [
        tf.raw_ops.GatherV2(params=tf.constant(square, name=name), indices=ids, axis=axis)
        for name, axis in {"one": 1, "last": -1, "first": -2, "fed": fed_axis}.items()
    ]
    skipped = {"one": "not along axis 0", "last": "not along axis 0", "fed": "not a constant"}
    model_of(tmp_path, ids, *outputs).check_sparsified(skipped)


def test_batch_dims_is_skipped(tf, tmp_path, ids):
    params = tf.constant(sparse_values((6, 6)), name="w")
    output = tf.raw_ops.GatherV2(params=params, indices=ids, axis=0, batch_dims=1)
    model_of(tmp_path, ids, output).check_sparsified({"w": "batch_dims"})


def test_nothing_matching_is_said(tf, tmp_path, ids, caplog):
    result = model_of(tmp_path, ids, tf.gather(tf.constant(COLUMN) * 2, ids)).sparsify()
    assert (result.weights, result.init_node) == ([], None)
    assert "nothing matched" in caplog.text
    assert nodes_of(parse(result))["group_deps"].op == "NoOp"


@both_kinds
@pytest.mark.parametrize("version", [1, 2])
def test_the_saver_forgets_the_weight(tf, tmp_path, ids, resource, version):
    names = ["a", "w", "z"]
    a, w, z = (variable(name, COLUMN * ord(name), resource) for name in names)
    saver = v1().train.Saver(write_version=version)
    model = model_of(tmp_path, ids, tf.gather(w, ids) + tf.reduce_sum(a - z), saver=saver)
    result = model.sparsify()
    model.checkpoint = str(tmp_path / "less")
    tfckpt.save({"a": COLUMN * ord("a"), "z": COLUMN * ord("z")}, model.checkpoint)
    model.check(result)
    with imported(parse(result)) as running:
        running.run("save/restore_all", {"save/Const:0": model.checkpoint})
        running.run("save/control_dependency", {"save/Const:0": str(tmp_path / "again")})
    assert [name for name, _ in tf.train.list_variables(str(tmp_path / "again"))] == ["a", "z"]


@both_kinds
def test_custom_keys_and_unsaved_variables(tf, tmp_path, ids, resource):
    w, other = variable("w", COLUMN, resource), variable("other", COLUMN + 1, resource)
    variable("counter", np.int64([0]), resource)
    saver = v1().train.Saver({"other": w})
    model = model_of(tmp_path, ids, tf.gather(w, ids), saver=saver)
    model.check_sparsified()
    model.outputs.append(tf.gather(other, ids).name)
    result = model.sparsify(v1().get_default_graph().as_graph_def())
    assert [weight.skipped for weight in result.weights] == [
        None,
        "the graph's saver does not save it",
    ]


def test_a_warm_start_is_not_taken_for_the_saver(tf, tmp_path, ids):
    tfckpt.save({"old": COLUMN}, tmp_path / "warm")
    w = variable("w", COLUMN * 0)
    v1().train.init_from_checkpoint(str(tmp_path / "warm"), {"old": w})
    model_of(tmp_path, ids, tf.gather(w, ids)).check_sparsified()


def test_colocation_and_a_shared_axis(tf, tmp_path, ids):
    w, axis = variable("w", COLUMN), tf.constant(0, name="axis")
    with v1().colocate_with(w):
        total = tf.reduce_sum(tf.raw_ops.GatherV2(params=w, indices=ids, axis=axis), axis)
    assert total.op.get_attr("_class") == [b"loc:@w"]
    nodes = model_of(tmp_path, ids, total).check_sparsified()
    assert "axis" in nodes
    assert "_class" not in nodes[total.op.name].attr


def test_names_that_are_taken(tf, tmp_path, ids):
    output = gather(COLUMN, ids) + tf.constant(1.0, name="w/values")
    model = model_of(tmp_path, ids, output, tf.constant(2.0, name="group_deps"))
    with pytest.raises(ValueError, match=r"'group_deps' \(Const\) is no NoOp"):
        model.sparsify()
    with pytest.raises(ValueError, match="cannot be the name"):
        model.sparsify(group_init_node="_a b")
    assert value_of(model.check_sparsified(group_init_node="init")["w/values_1"]).size == 4


# ---- Other graphs that people have ----


def test_an_init_node_that_needs_the_table_is_refused(tf, tmp_path, ids):
    output = gather(COLUMN, ids)
    tf.group(output)
    with pytest.raises(ValueError, match="would itself need a table"):
        model_of(tmp_path, ids, output).sparsify()


def test_a_gather_that_fills_another_table_stays(tf, tmp_path, ids):
    values = gather(COLUMN[:, 0], ALL[::-1])
    table = v1().lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(ALL, values), -1.0)
    result = model_of(tmp_path, ids, table.lookup(ids)).sparsify()
    assert "while the model loads" in result.weights[0].skipped


def test_a_variable_with_two_nodes_is_skipped(tf, tmp_path, ids):
    w = variable("w", COLUMN, resource=True)
    twin = tf.raw_ops.VarHandleOp(dtype=w.dtype, shape=w.shape, shared_name="w")
    dense = tf.raw_ops.ReadVariableOp(resource=twin, dtype=w.dtype)
    model_of(tmp_path, ids, tf.gather(w, ids), dense).check_sparsified({"w": "shared_name"})


def test_v1_control_flow(tf, tmp_path, ids):
    flag = v1().placeholder(bool, [])
    v1().disable_control_flow_v2()
    try:
        branch = tf.cond(flag, lambda: gather(COLUMN, [9], "w"), lambda: gather(COLUMN, ids, "v"))
        _, loop = tf.while_loop(
            lambda i, _: i < 6, lambda i, x: (i + 1, x + gather(COLUMN, i)), (0, COLUMN[0])
        )
    finally:
        v1().enable_control_flow_v2()
    model = Model(tmp_path, [branch, loop], [{ids: ALL, flag: flag_} for flag_ in (False, True)])
    model.check_sparsified({"while/w": "while loop"})


def test_the_route_for_tf2_models(tf, tmp_path):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    module = tf.Module()
    module.w = tf.Variable(sparse_values((6, 3)))
    inner = tf.function(lambda ids: tf.nn.embedding_lookup(module.w, ids))
    module.serve = tf.function(lambda ids: inner(ids) * 2, [tf.TensorSpec([None], tf.int64)])
    tf.saved_model.save(module, str(tmp_path / "tf2"))
    for command in ("sparsify-gather", "freeze"):
        refusal = cli(command, tmp_path / "tf2", "-o", tmp_path / "out", status=2).stderr
        assert "convert_variables_to_constants_v2" in refusal

    frozen = convert_variables_to_constants_v2(module.serve.get_concrete_function())
    result = tfckpt.sparsify_gather(frozen.graph.as_graph_def(), outputs="Identity")
    assert [weight.skipped for weight in result.weights] == [None]
    expected = module.serve(ALL).numpy()
    with imported(parse(result), result.init_node) as running:
        np.testing.assert_array_equal(running.run("Identity:0", {"ids:0": ALL}), expected)


def test_choosing_weights(tmp_path, ids):
    model = model_of(tmp_path, ids, gather(COLUMN, ids, "a"), gather(COLUMN[::-1] > 3, ids, "b"))
    model.check_sparsified({"a": "4 of its 6 rows"}, max_density=0.5)
    model.check_sparsified({"b": "not selected"}, include="^a")
    model.check_sparsified({"a": "not selected"}, exclude="^a")
    with pytest.raises(ValueError, match="matches no weight"):
        model.sparsify(exclude="c")


def test_a_part_is_never_guessed(tf, tmp_path, ids):
    lookup = v1().nn.embedding_lookup(variable("w", COLUMN, parts=2), ids)
    graph_def = v1().get_default_graph().as_graph_def()
    meta_graph = v1().train.export_meta_graph()
    model = Model(tmp_path, [lookup], [{ids: ALL}])
    with pytest.raises(ValueError, match="no saver to say which"):
        model.sparsify(graph_def)
    nodes = nodes_of(parse(model.sparsify(meta_graph), v1().MetaGraphDef).graph_def)
    assert value_of(nodes["w/part_1/values"]).tolist() == [3, 4]


def test_the_wrong_checkpoint_is_an_error(tf, tmp_path, ids):
    model = model_of(tmp_path, ids, tf.gather(variable("w", COLUMN), ids))
    table = tfckpt.EmbeddingTable(1)
    table[ALL[::-1]] = COLUMN
    for checkpoint, words in [
        (None, "--input-checkpoint"),
        ({"v": COLUMN}, "variable 'w': tensor 'w' not found"),
        ({"w": table}, "--densify"),
        ({"w": COLUMN[:5]}, r"its shape is \[6, 1\]"),
        ({"w": COLUMN.astype(np.float64)}, "it is float32"),
    ]:
        with pytest.raises(tfckpt.Error, match=words):
            model.sparsify(input_checkpoint=checkpoint)
    data = tmp_path / "model.ckpt.data-00000-of-00001"
    data.write_bytes(data.read_bytes()[::-1])
    with pytest.raises(tfckpt.CorruptError, match="checksum"):
        model.sparsify(dst=tmp_path / "out.pb")
    assert not (tmp_path / "out.pb").exists()


def test_the_command(tf, tmp_path, ids):
    w = tf.constant(COLUMN, name="dense")
    model = model_of(tmp_path, ids, gather(COLUMN, ids), tf.gather(w, ids) + tf.reduce_sum(w))
    graph, out = tmp_path / "graph.pbtxt", tmp_path / "out.pb"
    tf.io.write_graph(model.graph_def, str(tmp_path), graph.name)
    assert (
        "nothing uses 'from_w', 'add'" in cli("sparsify-gather", graph, "-o", out, status=2).stderr
    )
    command = ["sparsify-gather", graph, "--outputs", "from_w, add", "-o"]
    report = cli_json(*command, out, "--threshold", "1.5", "--dry-run")
    assert not out.exists()
    assert report["weights"][1] == {
        "name": "w",
        "skipped": None,
        "rows": 6,
        "rows_kept": 3,
        "bytes_before": 24,
        "bytes_after": 36,
        "values_dropped": 1,
        "largest_dropped": 1,
    }
    done = cli(*command, out)
    assert "skipped dense: it is also used by 'Sum' (Sum)" in done.stdout
    assert "run the node 'group_deps'" in done.stderr
    with imported(parse(out.read_bytes()), "group_deps") as running:
        model.check_in(running)
    assert "--force" in cli(*command, out, status=2).stderr
    assert "in binary" in cli(*command, graph, "--force", status=2).stderr
    assert "'from_w'" in cli(*command, out, "-f", "--outputs", "from", status=2).stderr


def test_a_dense_weight_is_never_whole_in_memory(tmp_path):
    values = np.zeros((25_000_000, 1), np.float32)
    values[::1000] = 1
    tfckpt.save({"w": values}, tmp_path / "ck")
    graph = tmp_path / "graph.pbtxt"
    graph.write_text("""node { name: "w" op: "VariableV2" } node { name: "ids" op: "Placeholder" }
                        node { name: "out" op: "Gather" input: ["w", "ids"] }""")
    arguments = [graph, "--outputs", "out", "--input-checkpoint", tmp_path / "ck", "--threads", 2]
    for command in ("sparsify-gather", "freeze"):
        assert peak_memory(COMMAND, command, *arguments, "-o", tmp_path / command) < 32e6
    assert tfckpt.load(tmp_path / "sparsify-gather")["w/indices"][-1] == 24_999_000
    np.testing.assert_array_equal(tfckpt.load(tmp_path / "freeze")["w"], values)
