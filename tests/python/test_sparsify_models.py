"""Whole models: meta graphs and SavedModels, in TensorFlow's loaders."""

import os

import numpy as np
import pytest

import tfckpt
from graphs import (
    Model,
    assert_same,
    both_kinds,
    building,
    imported,
    outcome,
    parse,
    session,
    sparse_values,
    v1,
    variable,
)
from support import cli, cli_json

ROWS = 12
WORDS = ["a", "b", "c"]


def wide_and_deep(tf, folder, seed):
    """A random model as it is trained: with parts, an optimizer, moving averages and summaries."""
    random = np.random.default_rng(seed)
    ids = v1().placeholder(random.choice([np.int32, np.int64]), [None, 3], "ids")
    logits = 0.0
    for column in range(random.integers(2, 5)):
        width, parts, resource = (
            random.choice([1, 1, 4]),
            random.integers(1, 4),
            random.random() < 0.5,
        )
        values = sparse_values((ROWS, width), seed=[seed, column])
        weight = variable(f"column{column}/weights", values, resource, parts)
        found = v1().nn.embedding_lookup(weight, ids, random.choice(["mod", "div"]))
        found = tf.reduce_sum(found, axis=1)
        if width > 1:
            kernel = variable(f"column{column}/kernel", np.float32(random.random((4, 1))), resource)
            found = tf.matmul(tf.nn.relu(found), kernel)
        logits += found
        v1().summary.histogram(f"weights{column}", weight)
    logits = tf.identity(logits + variable("bias", np.float32([0.5])), "logits")
    loss = tf.reduce_sum((logits - v1().placeholder(np.float32, name="labels")) ** 2)
    optimizer = [v1().train.FtrlOptimizer, v1().train.AdamOptimizer][seed % 2](0.1)
    optimizer.minimize(loss, v1().train.get_or_create_global_step())
    if seed % 3 == 0:
        v1().train.ExponentialMovingAverage(0.9).apply(v1().trainable_variables())
    v1().summary.merge_all()
    feeds = [{ids: np.arange(ROWS).reshape(-1, 3)}, {ids: [[0, 1, ROWS + 3]]}, {ids: [[-5, 0, 0]]}]
    return Model(folder, [logits], feeds, v1().train.Saver(sharded=seed % 4 == 1))


@pytest.mark.parametrize("seed", range(6))
def test_random_models(tf, tmp_path, seed):
    with building():
        model = wide_and_deep(tf, tmp_path, seed)
    model.check_sparsified(group_init_node="init_tables")
    model.check(model.rewrite(tfckpt.freeze))

    sparse = tmp_path / "sparse.meta"
    report = cli_json(
        "sparsify-gather", tmp_path, "-o", sparse, "--outputs=logits", "--threshold=0"
    )
    assert report["kind"] == "MetaGraphDef"
    with building(), session() as running:
        saver = v1().train.import_meta_graph(str(sparse))
        saver.restore(running, model.checkpoint)
        running.run(v1().tables_initializer())
        model.check_in(running)
        saved = saver.save(running, str(tmp_path / "again"), write_meta_graph=False)
    assert not [name for name, _ in tf.train.list_variables(saved) if name.endswith("weights")]
    model.check(model.rewrite(tfckpt.freeze, sparse, input_checkpoint=saved))


def export(tf, folder, output, ids, *tag_sets, **options):
    """Saves the default graph as a SavedModel, and returns what it gives for every id."""
    signatures = {
        "serving_default": v1().saved_model.predict_signature_def({"ids": ids}, {"out": output})
    }
    as_text = options.pop("as_text", False)
    builder = v1().saved_model.Builder(str(folder))
    config = v1().ConfigProto(device_count={"CPU": 2})
    with v1().Session(config=config) as running:
        running.run([v1().global_variables_initializer(), v1().get_collection("table_initializer")])
        builder.add_meta_graph_and_variables(running, ["serve"], signatures, **options)
        for tags in tag_sets:
            builder.add_meta_graph(tags, signatures)
        builder.save(as_text)
        return running.run(output, {ids: np.arange(ROWS)})


def check_loaders(tf, folder, expected, v2=True):
    every = np.arange(ROWS)
    config = v1().ConfigProto(device_count={"CPU": 2})
    with building(), v1().Session(config=config) as running:
        meta_graph = v1().saved_model.load(running, ["serve"], str(folder))
        output = meta_graph.signature_def["serving_default"].outputs["out"].name
        assert_same(outcome(running, [output], {"ids:0": every}), [expected])
    if v2:
        loaded = tf.saved_model.load(str(folder))
        assert_same([loaded.signatures["serving_default"](tf.constant(every))["out"]], [expected])


def stored(tf, folder):
    return [name for name, _ in tf.train.list_variables(str(folder / "variables" / "variables"))]


def simple_export(tf, folder, *tag_sets, **options):
    with building():
        ids = v1().placeholder(np.int64, [None], "ids")
        output = tf.gather(variable("w", sparse_values((ROWS, 1))), ids)
        return export(tf, folder, output, ids, *tag_sets, **options)


@both_kinds
@pytest.mark.parametrize(("parts", "width", "bias"), [(1, 1, 0), (1, 3, 1), (3, 1, 1), (3, 3, 0)])
def test_saved_models_load_in_both_loaders(tf, tmp_path, resource, parts, width, bias):
    with building():
        ids = v1().placeholder(np.int64, [None], "ids")
        weight = variable("w", sparse_values((ROWS, width)), resource, parts)
        output = v1().nn.embedding_lookup(weight, ids)
        if bias:
            output += variable("z", np.float32([0.25]), resource)
        expected = export(tf, tmp_path / "dense", output, ids, strip_default_attrs=bool(bias))
    cli("sparsify-gather", tmp_path / "dense", "-o", tmp_path / "sparse", "--threshold", 0)
    check_loaders(tf, tmp_path / "sparse", expected)
    if bias:
        assert stored(tf, tmp_path / "sparse") == ["z"]
    else:
        assert os.listdir(tmp_path / "sparse") == ["saved_model.pb"]


@pytest.mark.parametrize("init", ["saved_model_main_op", "legacy_init_op", "signature"])
def test_assets_and_the_old_init_op_carry_over(tf, tmp_path, init):
    vocabulary = tmp_path / "words.txt"
    vocabulary.write_text("\n".join(WORDS))
    with building():
        ids = v1().placeholder(np.int64, [None], "ids")
        initializer = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1)
        table = v1().lookup.StaticHashTable(initializer, -1)
        rows = table.lookup(tf.constant(WORDS[::-1] * 4)) + ids // 2
        output = tf.gather(variable("w", np.arange(ROWS, dtype=np.float32)), rows)
        tables = v1().tables_initializer()
        if init == "legacy_init_op":
            v1().add_to_collection(init, tables)
        expected = export(
            tf,
            tmp_path / "dense",
            output,
            ids,
            assets_collection=v1().get_collection("asset_filepaths"),
            main_op=tables if init == "saved_model_main_op" else None,
            as_text=init != "signature",
        )
    if init == "signature":
        from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

        path = tmp_path / "dense" / "saved_model.pb"
        model = SavedModel.FromString(path.read_bytes())
        key = "__saved_model_init_op"
        model.meta_graphs[0].signature_def[key].outputs[key].name = tables.name
        path.write_bytes(model.SerializeToString())
    (tmp_path / "dense" / "assets.extra" / "deep").mkdir(parents=True)
    (tmp_path / "dense" / "assets.extra" / "deep" / "warmup").write_text("requests")
    vocabulary.unlink()

    result = tfckpt.sparsify_gather(tmp_path / "dense", tmp_path / "dense", overwrite=True)
    assert (result.kind, result.weights[0].rows_kept) == ("SavedModel", ROWS - 1)
    assert (tmp_path / "dense" / "assets.extra" / "deep" / "warmup").read_text() == "requests"
    check_loaders(tf, tmp_path / "dense", expected)


def test_some_parts_stay_and_a_shard_empties(tf, tmp_path):
    with building():
        ids = v1().placeholder(np.int64, [None], "ids")
        weight = variable("w", sparse_values((ROWS, 2)), parts=3)
        with tf.device("/cpu:1"):
            alone = variable("alone", sparse_values((ROWS, 1)))
        output = v1().nn.embedding_lookup(weight, ids) + tf.gather(alone, ids)
        expected = export(tf, tmp_path / "dense", output, ids)
    tfckpt.sparsify_gather(tmp_path / "dense", tmp_path / "sparse", threshold=0, exclude="part_1")
    check_loaders(tf, tmp_path / "sparse", expected, v2=False)
    with tfckpt.open(tmp_path / "sparse") as left:
        assert {name: list(tensor.slices) for name, tensor in left.items()} == {"w": ["4,4:0,2"]}
    with building(), v1().Session(config=v1().ConfigProto(device_count={"CPU": 2})) as running:
        saver = v1().saved_model.load(running, ["serve"], str(tmp_path / "sparse")).saver_def
        running.run(saver.save_tensor_name, {saver.filename_tensor_name: str(tmp_path / "again")})
    assert tf.train.list_variables(str(tmp_path / "again")) == [("w", [ROWS, 2])]


def test_tags_choose_a_meta_graph(tf, tmp_path):
    expected = simple_export(tf, tmp_path / "dense", ["serve", "gpu"])
    with pytest.raises(ValueError, match=r"--tags .*: serve or serve,gpu"):
        tfckpt.sparsify_gather(tmp_path / "dense", tmp_path / "sparse")
    tfckpt.sparsify_gather(tmp_path / "dense", tmp_path / "sparse", tags="serve")
    check_loaders(tf, tmp_path / "sparse", expected)


def test_only_a_saved_model_is_ever_replaced(tf, tmp_path):
    dense, out = tmp_path / "dense", tmp_path / "out"
    simple_export(tf, dense)

    def refusal(target, *options):
        return cli("sparsify-gather", dense, "-o", target, *options, status=2).stderr

    out.mkdir()
    cli("sparsify-gather", dense / "saved_model.pb", "-o", f"{out}/")
    assert "--force" in refusal(out)
    (out / "notes.txt").write_text("mine")
    assert "it holds 'notes.txt'" in refusal(out, "--force")
    assert "holds no SavedModel" in refusal(tmp_path, "--force")
    assert "as a folder" in refusal(out / "notes.txt", "--force")
    assert "as a folder" in refusal(tmp_path / "new.pb")
    assert (out / "notes.txt").read_text() == "mine"


def test_a_linked_asset_is_copied_only_from_inside_the_model(tf, tmp_path):
    dense = tmp_path / "dense"
    simple_export(tf, dense)
    (dense / "assets").mkdir()
    (dense / "assets" / "words").write_text("a")
    (dense / "assets" / "alias").symlink_to("words")
    tfckpt.sparsify_gather(dense, tmp_path / "one")
    copies = list((tmp_path / "one" / "assets").iterdir())
    assert [(copy.read_text(), copy.lstat().st_nlink) for copy in copies] == [("a", 1)] * 2

    (tmp_path / "private").write_text("b")
    (dense / "assets" / "outside").symlink_to(tmp_path / "private")
    with pytest.raises(tfckpt.UnsupportedError, match="link out of the model"):
        tfckpt.sparsify_gather(dense, tmp_path / "two")
    assert not (tmp_path / "two").exists()


def published_lstm(graph, random):
    words = random.integers(0, 50, (3, graph.get_tensor_by_name("input:0").shape[1]))
    return {"input:0": words, "lengths:0": [2, 5, 9], "dropout_keep_prob:0": 1}


def published_estimator(graph, random):
    batch = graph.get_operation_by_name("IteratorGetNext").outputs
    return {
        tensor.name: random.integers(0, 2, [size or 4 for size in tensor.shape])
        for tensor in batch
        if tensor.dtype.is_numeric
    }


@pytest.mark.parametrize(
    ("sample", "output", "make_feed"),
    [
        ("v2-lstm-embedding-meta", "final_layer/softmax/predictions:0", published_lstm),
        ("v2-estimator-two-shards", "head/predictions/probabilities:0", published_estimator),
    ],
)
def test_published_meta_graphs(tf, corpus, tmp_path, sample, output, make_feed):
    (meta,) = (corpus / "public" / sample).glob("*.meta")

    def predict(path):
        with building() as graph, session() as running:
            v1().train.import_meta_graph(str(path)).restore(running, str(meta.with_suffix("")))
            running.run(v1().tables_initializer())
            feed = make_feed(graph, np.random.default_rng(0))
            return feed, running.run([output], feed)

    feed, expected = predict(meta)
    sparse = tmp_path / "sparse.meta"
    result = tfckpt.sparsify_gather(meta, sparse, inputs=feed, outputs=output, threshold=0)
    assert result.weights
    assert [weight.skipped for weight in result.weights] == [None] * len(result.weights)
    assert_same(predict(sparse)[1], expected)
    with imported(parse(tfckpt.freeze(meta, outputs=output))) as running:
        assert_same(running.run([output], feed), expected)
