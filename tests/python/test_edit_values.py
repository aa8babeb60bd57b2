"""Edits of name-based checkpoints. TensorFlow writes and reads them; NumPy is the oracle."""

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import tfckpt
from checkpoints import read, save
from flat_support import assert_same
from support import COMMAND, ROOT, bytes_read, cli, peak_memory, tensorflow

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype("float32")


@pytest.fixture
def edit(tmp_path):
    """Saves arrays and edits them with the command. Gives the result, and what it said."""

    def run(arrays, *edits, status=0):
        source, target = save(tmp_path / "in", arrays), tmp_path / "out"
        said = cli("convert", source, "-o", target, "--force", *edits, status=status).stderr
        return None if status else read(target), said

    return run


def saver_program(build, action):
    """Builds a TF1 graph, and runs `action(session, saver, built)` on it."""
    v1 = tensorflow().compat.v1
    with v1.Graph().as_default(), v1.Session() as session:
        built = build(v1)
        session.run(v1.global_variables_initializer())
        return action(session, v1.train.Saver(), built)


def saver_saves(build, path):
    saver_program(build, lambda s, saver, _: saver.save(s, str(path), write_meta_graph=False))
    return read(path)


def saver_restores(build, path):
    return saver_program(build, lambda s, saver, v: (saver.restore(s, str(path)), s.run(v))[1])


def embedding(parts, axis=0, dtype="float32", shape=(1003, 64)):
    def build(v1):
        partitioner = v1.fixed_size_partitioner(parts, axis)
        return list(v1.get_variable("emb", shape, v1.as_dtype(dtype), partitioner=partitioner))

    return build


# ---- Names ----


def test_edits_match_old_names_and_renames_chain(edit):
    arrays = {"a/w": floats(2, 3), "x=y": floats(1)}
    renames = ["^a/(w)=b/$1", r"^b/(w)=c/\1\1", r"x\=(?=y)=k=v"]
    result, _ = edit(arrays, *(f"--rename={rule}" for rule in renames), "--transpose", "^a/")
    assert_same(result, {"c/ww": arrays["a/w"].T, "k=vy": arrays["x=y"]})


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        (["--rename", "w=v"], "'v' and 'w' would both be named 'v'"),
        (["--rename", "^[wv]=u"], "would both be named 'u'"),
        (["--rename", "w="], "empty"),
        (["--rename", "w"], "expected RE=TEXT"),
        (["--rename", "(w=v"], "regular expression"),
        (["--rename", "w=$2"], "--rename 'w=$2'"),
        (["--rename", "w=u", "--cast", "u=f16"], "matches no"),
        (["--cast", "float33"], "float33"),
        (["--cast", "string"], "nothing can be cast"),
        (["--saturate"], "needs a --cast"),
        (["--transpose", "v"], "give the order of its 3 axes"),
        (["--transpose", "w=1,1"], "each axis once"),
        (["--transpose", "w=0,2"], "each axis once"),
        (["--transpose", "w=2,0,1"], "its 2 axes"),
        (["--resize", "w=5"], "expected RE=AXIS:SIZE"),
        (["--resize", "w=0:-1"], "expected RE=AXIS:SIZE"),
        (["--resize", "w=2:1"], "no axis 2"),
        (["--resize", f"w=0:{2**62}"], "tensor 'w'"),
        (["--partition", "w=0"], "from 1 to"),
        (["--partition", "w=3"], "would be empty"),
        (["--partition", "w=2", "--format", "npz"], "one piece"),
        *((["--" + name, "zz"], "matches no") for name in ("include", "exclude", "transpose")),
        *((["--" + name, "zz=2"], "matches no") for name in ("rename", "partition")),
        *((["--" + name], "matches no") for name in ("drop-optimizer", "use-ema")),
        (["--clean-names", "--format", "npz"], "matches no"),
    ],
)
def test_a_wrong_edit_writes_nothing(edit, tmp_path, edits, words):
    assert words in edit({"w": floats(2, 3), "v": floats(1, 2, 3)}, *edits, status=2)[1]
    assert not list(tmp_path.glob("out*"))


def test_a_dry_run_gives_the_plan(tmp_path):
    source = save(tmp_path / "in", {"w": floats(2, 3), "w/Adam": floats(2, 3), "n": np.int64(1)})
    edits = {"drop_optimizer": True, "transpose": "w", "cast": "bf16", "rename": "w=k"}
    assert tfckpt.convert(source, tmp_path / "out", dry_run=True, **edits) == [
        ("n", "n", ""),
        ("w", "k", "cast, transposed, renamed"),
        ("w/Adam", None, "optimizer state"),
    ]
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize("trained", [False, True])
def test_the_bert_rules(tmp_path, trained):
    expected = {
        "bert/embeddings/word_embeddings": "bert.embeddings.word_embeddings.weight",
        "bert/embeddings/LayerNorm/gamma": "bert.embeddings.LayerNorm.weight",
        "bert/embeddings/LayerNorm/beta": "bert.embeddings.LayerNorm.bias",
        "bert/encoder/layer_11/output/dense/kernel": "bert.encoder.layer.11.output.dense.weight",
        "cls/predictions/output_bias": "cls.predictions.bias",
        "cls/seq_relationship/output_weights": "cls.seq_relationship.weight",
    }
    weights = {name: floats(2, 3) for name in expected}
    state = {"global_step": np.int64(1), **{f"{name}/adam_m": floats(2, 3) for name in expected}}
    source = save(tmp_path / "in", weights | (state if trained else {}))
    cli("convert", source, "-o", tmp_path / "o.safetensors", f"@{ROOT}/examples/bert.rules")
    assert_same(
        safetensors.numpy.load_file(tmp_path / "o.safetensors"),
        {expected[name]: w.T if "kernel" in name else w for name, w in weights.items()},
    )


# ---- Optimizers and averages ----


def training(rows=4, optimizers=("Adam",), average=False):
    def build(v1):
        with v1.variable_scope("net"):
            w = v1.get_variable("w", (rows, 3), initializer=v1.random_normal_initializer())
            for name in optimizers:
                options = {"momentum": 0.9} if name == "Momentum" else {}
                getattr(v1.train, name + "Optimizer")(0.1, **options).minimize(v1.reduce_sum(w))
            if average:
                v1.train.ExponentialMovingAverage(0.9).apply([w])
        v1.train.create_global_step()
        return w

    return build


def test_dropping_tensorflows_own_optimizers(tmp_path):
    kinds = [
        "Adam",
        "Adam",
        "Momentum",
        "RMSProp",
        "Adagrad",
        "Ftrl",
        "Adadelta",
        "ProximalAdagrad",
    ]
    before = saver_saves(training(optimizers=kinds), tmp_path / "in")
    assert len(before) > 15
    tfckpt.convert(tmp_path / "in", tmp_path / "out", drop_optimizer=True)
    assert_same(read(tmp_path / "out"), {name: before[name] for name in ("net/w", "global_step")})


def test_weights_that_look_like_slots_stay(edit):
    weights = {
        "w": floats(2),
        "w/Momentum": floats(3),
        "w/m": floats(2),
        "time_slot_v": floats(2),
        "w/Adamant": floats(2),
        "orphan/Adam": floats(2),
        "beta1_power": floats(2),
        "bn/momentum": floats(),
        "optimizer/kernel": floats(2),
    }
    state = {"w/adam_v": floats(2), "training/Adam/w/m": floats(2), "Adam/beta_1": floats()}
    state |= {"w_slot_vr": floats()}
    assert_same(edit(weights | state, "--drop-optimizer")[0], weights)


def named_optimizers(resource, rows=6):
    """Dense, sparse and partitioned updates, beside weights that are named as slots are."""

    def build(v1):
        with v1.variable_scope("net", use_resource=resource):
            w = v1.get_variable("update_gate", (rows, 3))
            parts = v1.get_variable("emb", (8, 2), partitioner=v1.fixed_size_partitioner(2))
            twin = v1.get_variable("update_gate/Inner", (rows, 3))
            mask = v1.get_variable("update_gate/mask", (rows, 3), trainable=False)
            loss = v1.reduce_sum(w * twin * mask) + v1.reduce_sum(
                v1.nn.embedding_lookup(parts, [1])
            )
            with v1.control_dependencies([mask.assign(w)]):
                v1.train.MomentumOptimizer(0.1, 0.9, name="Inner").minimize(loss)
        v1.train.AdamOptimizer(name="Mine").minimize(loss)
        return w

    return build


NAMED_WEIGHTS = {"net/emb", "net/update_gate", "net/update_gate/Inner", "net/update_gate/mask"}


@pytest.mark.parametrize("resource", [False, True])
def test_the_meta_file_shows_the_slots_of_named_optimizers(tmp_path, resource):
    path = str(tmp_path / "in")
    saver_program(named_optimizers(resource), lambda session, saver, _: saver.save(session, path))
    before = tensorflow().train.load_checkpoint(path)
    assert len(before.get_variable_to_shape_map()) == 16
    tfckpt.convert(path, tmp_path / "out", drop_optimizer=True)
    assert_same(read(tmp_path / "out"), {name: before.get_tensor(name) for name in NAMED_WEIGHTS})
    tfckpt.average([path, path], tmp_path / "mean", drop_optimizer=True)
    assert set(read(tmp_path / "mean")) == NAMED_WEIGHTS
    tfckpt.save({"head": floats(2)}, tmp_path / "first")
    tfckpt.merge([tmp_path / "first", path], tmp_path / "both", drop_optimizer=True)
    assert set(read(tmp_path / "both")) == NAMED_WEIGHTS | {"head"}
    tfckpt.convert(path, tmp_path / "grown", resize="^net/update_gate(/Inner|/mask)?$=0:9")
    assert saver_restores(named_optimizers(resource, 9), tmp_path / "grown").shape == (9, 3)


def test_slots_of_parts_go_under_the_keys_that_tensorflow_garbles(tmp_path):
    def build(v1):
        with v1.variable_scope("net"):
            parts = embedding(2)(v1)
            v1.train.AdamOptimizer().minimize(v1.reduce_sum(v1.concat(parts, 0)))

    saver_program(build, lambda session, saver, _: saver.save(session, str(tmp_path / "in")))
    assert "net/emb/t_0/Adam" in tfckpt.open(tmp_path / "in")
    tfckpt.convert(tmp_path / "in", tmp_path / "out", drop_optimizer=True)
    assert set(read(tmp_path / "out")) == {"net/emb"}


def scoped_training(scope="train", parts=2, shape=(24, 4), axis=0, name="Adam"):
    """In a variable scope, TensorFlow garbles the key of each part's slot: "net/emb/art_0/Adam"."""

    def build(v1):
        with v1.variable_scope("net"):
            emb = embedding(parts, axis, shape=shape)(v1)
        with v1.variable_scope(scope):
            loss = v1.reduce_sum(v1.concat(emb, axis) ** 2)
            step = v1.train.AdamOptimizer(0.1, name=name).minimize(loss)
            ema = v1.train.ExponentialMovingAverage(0.5)
            with v1.control_dependencies([step]):
                v1.add_to_collection("step", ema.apply(emb))
        return {
            "net/emb": v1.concat(emb, axis),
            "average": v1.concat([ema.average(part) for part in emb], axis),
        }

    return build


def train_and_save(build, path, meta=False):
    def action(session, saver, built):
        session.run(session.graph.get_collection("step"))
        saver.save(session, str(path), write_meta_graph=meta)
        return session.run(built)

    return saver_program(build, action)


@pytest.mark.parametrize(
    ("scope", "parts"),
    [
        ("train", 2),
        ("train", 1),
        ("train", 12),
        ("t", 12),
        ("tower_0", 2),
        ("optimizer", 12),
        ("a/scope/longer/than/the/variable", 3),
    ],
)
def test_slots_under_garbled_keys_belong_to_their_variable(tmp_path, scope, parts):
    source, target = tmp_path / "in", tmp_path / "out.safetensors"
    values = train_and_save(scoped_training(scope, parts), source)
    assert tfckpt.verify(source).ok
    said = cli("convert", source, "-o", tmp_path / "bare", "--drop-optimizer").stderr
    assert "moving averages of 1 variable;" in said
    assert "look like" not in said
    assert not [name for name in tfckpt.open(tmp_path / "bare") if "Adam" in name]
    tfckpt.convert(source, target, use_ema=True, drop_optimizer=True)
    assert_same(safetensors.numpy.load_file(target), {"net/emb": values["average"]})
    tfckpt.convert(source, tmp_path / "wide", resize="^net/emb$=1:6")
    restored = saver_restores(scoped_training(scope, parts, (24, 6)), tmp_path / "wide")
    assert_same(restored, {name: resized(value, 1, 6) for name, value in values.items()})


def test_slots_under_garbled_keys_follow_or_refuse(tmp_path):
    source = tmp_path / "in"
    values = train_and_save(scoped_training(), source)
    tfckpt.convert(source, tmp_path / "turned", transpose="^net/emb$")
    restored = saver_restores(scoped_training(shape=(4, 24), axis=1), tmp_path / "turned")
    assert_same(restored, {name: value.T for name, value in values.items()})
    grow = ["convert", source, "-o", tmp_path / "grown", "--resize", "^net/emb$=0:30"]
    assert "--drop-optimizer" in cli(*grow, status=2).stderr
    assert "--use-ema" in cli(*grow, "--drop-optimizer", status=2).stderr
    cli(*grow, "--drop-optimizer", "--use-ema")
    assert_same(read(tmp_path / "grown"), {"net/emb": resized(values["average"], 0, 30)})


@pytest.mark.parametrize("meta", [False, True])
def test_garbled_keys_of_a_named_optimizer(tmp_path, meta):
    train_and_save(scoped_training(name="Mine"), tmp_path / "in", meta)
    assert tfckpt.verify(tmp_path / "in").ok
    said = cli("convert", tmp_path / "in", "-o", tmp_path / "out", "--drop-optimizer").stderr
    assert ("--exclude them: 'net/emb/art_0/Mine'" in said) != meta
    assert ("net/emb/art_0/Mine" in tfckpt.open(tmp_path / "out")) != meta


def test_a_part_that_is_missing_under_garbled_keys_is_damage(tmp_path):
    train_and_save(scoped_training(parts=3), tmp_path / "in")
    tfckpt.convert(tmp_path / "in", tmp_path / "cut", exclude="art_1/(Adam$|Exp)")
    assert {damage.name for damage in tfckpt.verify(tmp_path / "cut").damage} == {
        f"net/emb/art_{part}/{slot}"
        for part in (0, 2)
        for slot in ("Adam", "ExponentialMovingAverage")
    }
    with pytest.raises(tfckpt.Error, match="average of 'net/emb' leave holes"):
        tfckpt.convert(tmp_path / "cut", tmp_path / "out", use_ema=True)


def test_garbled_keys_that_hold_the_same_part_are_damage(tmp_path):
    with tfckpt.Writer(tmp_path / "in") as writer:
        writer.add_slice("w", (4,), "0,4", floats(4))
        for key in ("w/art_0/Adam", "w/art_1/Adam"):
            writer.add_slice(key, (4,), "0,2", floats(2))
    assert len(tfckpt.verify(tmp_path / "in").damage) == 2


@pytest.mark.parametrize("meta", [None, b"no graph"])
def test_what_may_be_a_slot_stays_and_is_named(edit, tmp_path, meta):
    if meta:
        (tmp_path / "in.meta").write_bytes(meta)
    weights = {"w": floats(2), "w/Mine": floats(2), "w/other": floats(3)}
    result, said = edit(weights | {"beta1_power": floats()}, "--drop-optimizer")
    assert_same(result, weights)
    assert "--exclude them: 'w/Mine'\n" in said


def test_a_grown_vocabulary_goes_on_training(tmp_path):
    before = saver_saves(training(average=True), tmp_path / "in")
    tfckpt.convert(tmp_path / "in", tmp_path / "out", resize="^net/w$=0:6")
    grown = saver_restores(training(6, average=True), tmp_path / "out")
    np.testing.assert_array_equal(grown, np.pad(before["net/w"], [(0, 2), (0, 0)]))


def test_a_factored_slot_cannot_follow(edit):
    arrays = {"w": floats(2, 3), "w/Adafactor": floats(2)}
    assert "--drop-optimizer" in edit(arrays, "--transpose", "^w$", status=2)[1]


def test_moving_averages(edit):
    average = floats(2)
    arrays = {"w": floats(2), "w/ExponentialMovingAverage": average, "w/Adam": floats(2)}
    result, said = edit(arrays, "--drop-optimizer")
    assert "--use-ema" in said
    assert set(result) == {"w", "w/ExponentialMovingAverage"}
    assert_same(edit(arrays, "--use-ema", "--include", "^w$")[0], {"w": average})
    assert_same(edit(arrays, "--use-ema", "--drop-optimizer")[0], {"w": average})
    twice = arrays | {"w/ExponentialMovingAverage_1": floats(2)}
    assert "two averages" in edit(twice, "--use-ema", status=2)[1]
    assert_same(edit(twice, "--use-ema", "--exclude", "_1$|Adam")[0], {"w": average})
    assert "cannot tell" in edit({"v/ExponentialMovingAverage": average}, "--use-ema", status=2)[1]


def test_averages_of_a_keras_2_optimizer_that_scales_the_loss(tf, tmp_path):
    keras = __import__("tf_keras")
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, use_bias=False)])
    inner = keras.optimizers.RMSprop(0.1, use_ema=True, ema_momentum=0.5)
    model.compile(keras.mixed_precision.LossScaleOptimizer(inner), "mse")
    model.train_on_batch(floats(4, 3), floats(4, 2))
    source = tf.train.Checkpoint(model=model).write(str(tmp_path / "in"))
    inner.finalize_variable_values(model.trainable_variables)
    tfckpt.convert(source, tmp_path / "out", use_ema=True)
    key = "model/layer_with_weights-0/kernel/.ATTRIBUTES/VARIABLE_VALUE"
    assert not np.array_equal(read(source)[key], model.weights[0])
    np.testing.assert_array_equal(read(tmp_path / "out")[key], model.weights[0])


# ---- Casts ----


def test_each_tensor_is_cast_once(edit):
    arrays = {"a/w": floats(9), "a/n": np.int64(2**40 + 1), "norm": floats(9), "ids": np.arange(3)}
    rules = ["norm=f32", "bf16", "^a/=f64", "^a/=f16", "ids=int8"]
    expected = {"a/w": arrays["a/w"].astype("float16"), "ids": np.arange(3, dtype="int8")}
    assert_same(edit(arrays, *(f"--cast={rule}" for rule in rules))[0], arrays | expected)


@pytest.mark.parametrize("format", ["tf-v2", "tf-v1"])
def test_a_cast_counts_what_it_loses(tmp_path, format):
    values = np.tile(np.float32([1e-10, 0, 1e6, 1]), 100_000)
    command = ["convert", save(tmp_path / "in", {"w": values}), "-o", tmp_path / "out"]
    command += ["--cast", "float16", "--format", format]
    assert "'w' has values that overflow float16" in cli(*command, status=2).stderr
    assert not list(tmp_path.glob("out*"))
    said = cli(*command, "--saturate").stderr
    assert "100000 values became zero" in said
    assert "100000 values saturated" in said
    assert tfckpt.load(tmp_path / "out")["w"][:4].tolist() == [0, 0, 65504, 1]


def test_cast_slices_stay_restorable(tmp_path):
    values = saver_saves(embedding(4), tmp_path / "in")["emb"]
    assert "joining" in cli("convert", tmp_path / "in", "-o", tmp_path / "a", "--cast=f16").stderr
    assert_same(read(tmp_path / "a"), {"emb": values.astype("float16")})
    tfckpt.convert(tmp_path / "in", tmp_path / "b", cast="f16", partition="emb=4")
    parts = saver_restores(embedding(4, dtype="float16"), tmp_path / "b")
    np.testing.assert_array_equal(np.concatenate(parts), values.astype("float16"))
    tfckpt.convert(tmp_path / "in", tmp_path / "c", cast="bf16")
    assert len(tfckpt.open(tmp_path / "c")["emb"].slices) == 4
    assert_same(read(tmp_path / "c"), {"emb": values.astype(ml_dtypes.bfloat16)})


# ---- Shapes and slices ----


def test_an_embedding_goes_from_4_to_7_parts(tmp_path):
    shape = (50_003, 64)
    values = saver_saves(embedding(4, shape=shape), tmp_path / "in")["emb"]
    convert, before = tfckpt.convert, bytes_read()
    convert(tmp_path / "in", tmp_path / "out", partition="emb=7")
    assert values.nbytes <= bytes_read() - before < values.nbytes * 1.02
    parts = saver_restores(embedding(7, shape=shape), tmp_path / "out")
    np.testing.assert_array_equal(np.concatenate(parts), values)


@pytest.mark.parametrize(("parts", "axis"), [(7, 0), (5, 1), (1, 0)])
def test_parts_are_cut_as_tensorflow_cuts_them(tmp_path, parts, axis):
    saver_saves(embedding(3), tmp_path / "in")
    saver_saves(embedding(parts, axis), tmp_path / "expected")
    tfckpt.convert(tmp_path / "in", tmp_path / "out", partition=f"emb={parts}:{axis}")
    assert tfckpt.open(tmp_path / "out")["emb"].slices == (
        tfckpt.open(tmp_path / "expected")["emb"].slices
    )


def resized(array, axis, size):
    shape = (*array.shape[:axis], size, *array.shape[axis + 1 :])
    result = np.full(shape, b"" if array.dtype == object else 0, array.dtype)
    shared = (slice(None),) * axis + (slice(min(size, array.shape[axis])),)
    result[shared] = array[shared]
    return result


@given(st.data())
def test_edits_compose_as_in_numpy(tmp_path, data):
    draw = data.draw
    shape = draw(st.lists(st.sampled_from([1, 2, 5, 17, 70]), min_size=1, max_size=3))
    axes = st.integers(0, len(shape) - 1)
    array = RANDOM.integers(100, size=shape).astype(draw(st.sampled_from("bhifdD")))
    axis = draw(axes)
    parts = draw(st.integers(1, min(4, shape[axis])))
    source = tmp_path / "sliced"
    whole = save(tmp_path / "in", {"t": array})
    tfckpt.convert(whole, source, partition=f"t={parts}:{axis}", overwrite=True)
    edits = []
    for _ in range(draw(st.integers(1, 3))):
        if draw(st.booleans()):
            order = draw(st.permutations(range(array.ndim)))
            edits += ["--transpose", "t=" + ",".join(map(str, order))]
            array = array.transpose(order)
        else:
            axis, size = draw(axes), draw(st.sampled_from([0, 1, 3, 40, 100]))
            edits += ["--resize", f"t={axis}:{size}"]
            array = resized(array, axis, size)
    if draw(st.booleans()) and array.dtype.kind != "c":
        edits += ["--cast", "t=float64"]
        array = array.astype("float64")
    cli("convert", source, "-o", tmp_path / "out", "--force", *edits)
    assert_same(read(tmp_path / "out"), {"t": array})


def test_strings_are_transposed_and_padded(edit):
    words = np.array([b"w%d" % i for i in range(60_000)], object).reshape(300, 200)
    result, _ = edit({"s": words}, "--transpose", "s", "--resize", "s=-1:301")
    assert_same(result, {"s": resized(words.T, 1, 301)})


def test_tables_are_densified_before_other_edits(edit, tmp_path):
    rows = floats(2, 3)
    table = {"t-keys": np.int64([3, 1]), "t-values": rows}
    dense = np.zeros((4, 3), "float32")
    dense[[3, 1]] = rows
    assert_same(edit(table, "--densify", "^t$=4", "--transpose", "^t$")[0], {"t": dense.T})
    tfckpt.convert(tmp_path / "in", tmp_path / "tables", format="elasticdl")
    for wrong in ({"transpose": "t"}, {"resize": "t=0:5"}, {"partition": "t=2"}):
        with pytest.raises(ValueError, match="--densify"):
            tfckpt.convert(tmp_path / "tables", tmp_path / "wrong", **wrong)


def test_a_renamed_table_keeps_its_initializer(tmp_path):
    table = save(tmp_path / "in", {"t-keys": np.int64([3]), "t-values": floats(1, 2)})
    first = cli("convert", table, "-o", tmp_path / "a", "--format=elasticdl")
    again = cli(
        "convert", tmp_path / "a", "-o", tmp_path / "b", "--format=elasticdl", "--rename=t=u"
    )
    assert "no initializer" in first.stderr
    assert "no initializer" not in again.stderr


def test_a_hole_stays_a_hole(tmp_path):
    with tfckpt.Writer(tmp_path / "in") as writer:
        writer.add_slice("t", (4, 2), "0,2:-", np.ones((2, 2), "float32"))
    tfckpt.convert(tmp_path / "in", tmp_path / "grown", resize="t=0:6")
    with pytest.raises(tfckpt.Error, match="holes"):
        tfckpt.convert(tmp_path / "grown", tmp_path / "joined", partition="t=1")
    tfckpt.convert(tmp_path / "in", tmp_path / "cut", resize="t=0:2")
    assert_same(read(tmp_path / "cut"), {"t": np.ones((2, 2), "float32")})


@pytest.mark.parametrize("shape", [(3001, 9001), (2_000_003, 9), (9, 2_000_003)])
def test_a_large_transpose_streams(tmp_path, shape):
    matrix = np.arange(np.prod(shape), dtype="int32").reshape(shape)
    safetensors.numpy.save_file({"m": matrix}, tmp_path / "in.safetensors")
    files = [tmp_path / "in.safetensors", "-o", tmp_path / "out.safetensors"]
    assert peak_memory(COMMAND, "convert", *files, "--transpose=m", "--threads=8") < 64e6
    assert np.array_equal(safetensors.numpy.load_file(files[-1])["m"], matrix.T)
