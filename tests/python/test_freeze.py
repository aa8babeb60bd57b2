"""Frozen graphs, against convert_variables_to_constants."""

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
    session,
    sparse_values,
    v1,
    variable,
)
from support import cli, cli_json

VALUES = sparse_values((6, 2))


@pytest.fixture
def ids():
    """A placeholder in a new default graph."""
    with building():
        yield v1().placeholder(np.int32, [None], name="ids")


def model_of(folder, ids, *outputs, saver=None):
    return Model(folder, outputs, [{ids: np.arange(6)}, {ids: [99]}], saver)


def frozen_by_tensorflow(model):
    with session() as running:
        running.run([each.initializer for each in v1().global_variables()])
        names = [name.split(":")[0] for name in model.outputs]
        return v1().graph_util.convert_variables_to_constants(running, model.graph_def, names)


@both_kinds
@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("version", [1, 2])
def test_the_same_graph_as_tensorflow_makes(tf, tmp_path, ids, resource, parts, version):
    w = variable("w", VALUES, resource, parts)
    v1().placeholder(np.float32, name="unused")
    variable("unneeded", VALUES, resource)
    outputs = [v1().nn.embedding_lookup(w, ids), tf.reduce_sum(tf.convert_to_tensor(w))]
    outputs.append(tf.gather_nd(variable("nd", VALUES + 1, resource), ids[:, None]))
    model = model_of(tmp_path, ids, *outputs, saver=v1().train.Saver(write_version=version))
    result = model.rewrite(tfckpt.freeze)
    ours, theirs = model.check(result), frozen_by_tensorflow(model)
    assert (result.variables_frozen, result.init_node) == (parts + 1, None)
    assert parse(result).versions == model.graph_def.versions

    def outline(nodes):
        return {name: (node.op, list(node.input)) for name, node in nodes.items()}

    assert outline(ours) == outline(nodes_of(theirs))
    with imported(theirs) as running:
        model.check_in(running)


@both_kinds
def test_every_dtype(tf, tmp_path, ids, resource):
    arrays = [VALUES.astype(dtype) for dtype in ("f2", "f8", "i1", "i8", "?", "c8")]
    arrays += [np.float32(3), VALUES[:0], np.array([b"a\0", b"", b"c" * 300], object)]
    variables = [v1().Variable(array, use_resource=resource) for array in arrays]
    model = model_of(tmp_path, ids, *map(tf.identity, variables))
    model.feeds = [{}, {}]
    nodes = model.check(model.rewrite(tfckpt.freeze))
    assert tf.make_ndarray(nodes["Variable_8"].attr["value"].tensor).tolist() == list(arrays[-1])


@both_kinds
def test_v1_control_flow(tf, tmp_path, ids, resource):
    w = variable("w", VALUES, resource)
    v1().disable_control_flow_v2()
    try:
        branch = tf.cond(ids[0] > 0, lambda: tf.gather(w, ids), lambda: w * 2)
        _, loop = tf.while_loop(
            lambda i, _: i < 6, lambda i, x: (i + 1, x + tf.gather(w, i) + w[0]), (0, VALUES[0])
        )
    finally:
        v1().enable_control_flow_v2()
    model = Model(tmp_path, [branch, loop], [{ids: [0]}, {ids: [1, 2]}])
    model.check(model.rewrite(tfckpt.freeze))


USERS = {
    "AssignAdd": lambda tf, w: w.assign_add(VALUES),
    "IsVariableInitialized": lambda tf, w: v1().is_variable_initialized(w),
    "AssignAddVariableOp": lambda tf, w: tf.identity(w.assign_add(VALUES)),
    "VarIsInitializedOp": lambda tf, w: w.is_initialized(),
    "VariableShape": lambda tf, w: tf.raw_ops.VariableShape(input=w.handle),
    "If": lambda tf, w: tf.cond(tf.constant(1) > 0, lambda: tf.gather(w, 0), lambda: VALUES[0]),
    "ResourceGather": lambda tf, w: tf.raw_ops.ResourceGather(
        resource=w.handle, indices=[[0]] * 6, dtype=w.dtype, batch_dims=1
    ),
}


@pytest.mark.parametrize("op", USERS)
def test_a_graph_that_would_not_run_is_refused(tf, tmp_path, ids, op):
    w = variable("w", VALUES, resource=op not in ("AssignAdd", "IsVariableInitialized"))
    model = model_of(tmp_path, ids, USERS[op](tf, w))
    with pytest.raises(tfckpt.UnsupportedError, match=rf"variable 'w'.*'[\w/]+' \({op}"):
        model.rewrite(tfckpt.freeze)


def test_tables_keep_their_initializers(tf, tmp_path, ids):
    def table(name):
        pairs = tf.lookup.KeyValueTensorInitializer(np.arange(6, dtype="i4"), VALUES[:, 0])
        return v1().lookup.StaticHashTable(pairs, -1.0, name=name)

    output = table("used").lookup(ids) + tf.reduce_sum(variable("w", VALUES))
    table("unused")
    tf.group(v1().tables_initializer(), v1().global_variables_initializer(), name="main")
    model = model_of(tmp_path, ids, output)
    result = model.rewrite(tfckpt.freeze)
    nodes = model.check(result)
    assert (result.init_node, nodes["main"].input) == ("init_all_tables", ["^init_all_tables"])
    assert not [name for name in nodes if name.startswith("unused")]


def test_a_table_that_is_restored_is_refused(tf, tmp_path, ids):
    table = tf.lookup.experimental.MutableHashTable(tf.int32, tf.float32, 0.0, name="t")
    model = model_of(tmp_path, ids, table.lookup(ids) + variable("w", VALUES)[0, 0])
    with pytest.raises(tfckpt.UnsupportedError, match="would be left empty"):
        model.rewrite(tfckpt.freeze)


def test_the_command_finds_the_graph_and_the_checkpoint(tf, tmp_path, ids):
    with tf.device("/cpu:0"):
        output = tf.gather(variable("w", VALUES), ids, name="out")
    model = model_of(tmp_path, ids, output)
    with session() as running:
        running.run(v1().global_variables_initializer())
        v1().saved_model.simple_save(running, str(tmp_path / "export"), {"x": ids}, {"y": output})
    out = tmp_path / "frozen" / "graph.pb"
    for graph in (tmp_path, model.checkpoint, model.checkpoint + ".meta", tmp_path / "export"):
        outputs = [] if graph == tmp_path / "export" else ["--outputs", "out:0"]
        report = cli_json("freeze", graph, "-o", out, *outputs, "--force", "--clear-devices")
        assert (report["variables_frozen"], report["bytes"]) == (1, out.stat().st_size)
        frozen = parse(out.read_bytes())
        assert not any(node.device for node in frozen.node)
        with imported(frozen) as running:
            model.check_in(running)
    index = model.checkpoint + ".index"
    assert "not a graph" in cli("freeze", index, "-o", out, "-f", status=2).stderr


@pytest.mark.parametrize("name", ["a.pbtxt", "a.safetensors", "a.npz", "a.tflite", "a.index"])
def test_a_suffix_that_promises_something_else_is_refused(tmp_path, name):
    graph = b'node { name: "x" op: "Placeholder" }'
    with pytest.raises(ValueError, match=r"end the name with \.pb"):
        tfckpt.freeze(graph, tmp_path / name, outputs="x", overwrite=True)
