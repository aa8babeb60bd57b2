"""Edited TF2 checkpoints, judged by what TensorFlow and Keras restore from them."""

import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import assume, given
from hypothesis import strategies as st

import tfckpt
from checkpoints import data_file
from support import cli, corpus_samples

GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
X = np.random.default_rng(0).normal(size=(8, 3)).astype("float32")


def convert(source, target, *edits, **options):
    return cli("convert", source, "-o", target, "--force", *edits, **options)


def refusal(source, target, *edits):
    message = convert(source, target, *edits, status=2).stderr
    assert not list(target.parent.glob(target.name + "*"))
    return message


def names(tf, path):
    return {name for name, _ in tf.train.list_variables(str(path))}


# ---- Keras ----


def sequential(keras):
    layers = keras.layers
    return keras.Sequential(
        [keras.Input((3,)), layers.Dense(4), layers.BatchNormalization(), layers.Dense(2)]
    )


OPTIMIZERS = {
    "keras3": lambda k: k.optimizers.Adam(0.1, use_ema=True, ema_momentum=0.5),
    "keras3-loss-scale": lambda k: k.optimizers.LossScaleOptimizer(k.optimizers.SGD(momentum=0.9)),
    "tf-keras": lambda k: k.optimizers.Adam(0.1, use_ema=True, ema_momentum=0.5),
    "tf-keras-legacy": lambda k: k.optimizers.legacy.Adam(0.1),
    "tf-keras-no-slots": lambda k: k.optimizers.legacy.SGD(0.1),
}


class Trained:
    def __init__(self, tf, kind, folder):
        self.tf, self.kind = tf, kind
        self.keras = __import__("keras" if kind.startswith("keras3") else "tf_keras")
        self.model = self.fresh(steps=2)
        self.path = tf.train.Checkpoint(model=self.model).write(str(folder / "trained"))

    def fresh(self, steps=0):
        model = sequential(self.keras)
        if steps:
            model.compile(OPTIMIZERS[self.kind](self.keras), "mse", run_eagerly=True)
        for _ in range(steps):
            model.train_on_batch(X, X[:, :2])
        return model

    def restore(self, path, name="model", steps=0):
        model = self.fresh(steps)
        self.tf.train.Checkpoint(**{name: model}).read(str(path)).assert_consumed()
        return model


@pytest.fixture(scope="module")
def trained(tf, tmp_path_factory):
    made = {}

    def get(kind):
        if kind not in made:
            made[kind] = Trained(tf, kind, tmp_path_factory.mktemp(kind))
        return made[kind]

    return get


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_dropping_the_optimizer_keeps_the_predictions(tf, trained, kind, tmp_path):
    run = trained(kind)
    notes = convert(run.path, tmp_path / "out", "--drop-optimizer").stderr
    listed = notes.count("dropping optimizer state '")
    assert listed == len(tfckpt.load(run.path)) - len(tfckpt.load(tmp_path / "out")) > 0
    np.testing.assert_array_equal(run.restore(tmp_path / "out")(X), run.model(X))
    untrained = tf.train.Checkpoint(model=run.fresh()).write(str(tmp_path / "untrained"))
    assert names(tf, tmp_path / "out") == names(tf, untrained)


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_a_renamed_model_resumes_training(trained, kind, tmp_path):
    run = trained(kind)
    convert(run.path, tmp_path / "out", "--rename", "^model/=net/")
    restored = run.restore(tmp_path / "out", name="net", steps=1)
    np.testing.assert_array_equal(restored(X), run.model(X))
    assert int(restored.optimizer.iterations) == int(run.model.optimizer.iterations)


@pytest.mark.parametrize("suffix", [".safetensors", ".npz"])
def test_the_graph_is_edited_on_its_way_through_other_formats(trained, suffix, tmp_path):
    run = trained("keras3")
    convert(run.path, tmp_path / f"a{suffix}")
    convert(tmp_path / f"a{suffix}", tmp_path / f"b{suffix}", "--drop-optimizer")
    convert(tmp_path / f"b{suffix}", tmp_path / "out", "--rename", "^model/=net/")
    np.testing.assert_array_equal(run.restore(tmp_path / "out", name="net")(X), run.model(X))


@pytest.mark.parametrize("kind", ["keras3", "tf-keras"])
def test_averages_take_the_weights_place(trained, kind, tmp_path):
    run = trained(kind)
    assert "--use-ema" in convert(run.path, tmp_path / "plain.safetensors").stderr
    assert "--use-ema" not in convert(run.path, tmp_path / "out", "--use-ema").stderr
    expected = run.restore(run.path, steps=1)
    expected.optimizer.finalize_variable_values(expected.trainable_variables)
    assert not np.array_equal(expected(X), run.model(X))
    np.testing.assert_array_equal(run.restore(tmp_path / "out", steps=1)(X), expected(X))


def test_clean_names_are_the_models_own(trained, tmp_path):
    run = trained("keras3")
    target = tmp_path / "out.safetensors"
    convert(run.path, target, "--clean-names", "--drop-optimizer", "--rename", "^.*_operations/=")
    arrays = safetensors.numpy.load_file(target)
    assert len(arrays) == len(run.model.weights)
    np.testing.assert_array_equal(arrays["1/_kernel"], run.model.layers[0].kernel)
    np.testing.assert_array_equal(arrays["2/moving_mean"], run.model.layers[1].moving_mean)
    assert GRAPH not in tfckpt.open(target)
    assert "for export" in refusal(run.path, tmp_path / "tf", "--clean-names")


def test_patterns_that_lose_keras_weights_say_so(trained, tmp_path):
    path = trained("keras3").path
    assert "6 of the model's own" in convert(path, tmp_path / "a", "--exclude", "optimizer").stderr
    assert "misses 2" in convert(path, tmp_path / "b", "--exclude", "kernel|moving").stderr
    assert "misses 2" in refusal(path, tmp_path / "c", "--drop-optimizer", "--transpose", "kernel")


@pytest.mark.parametrize("kind", ["keras3", "tf-keras"])
@pytest.mark.parametrize("edit", [("--transpose", "kernel|trainable"), ("--resize", ".=0:1")])
def test_state_that_cannot_follow_its_variable_must_be_dropped(trained, kind, edit, tmp_path):
    assert "--drop-optimizer" in refusal(trained(kind).path, tmp_path / "out", *edit)
    convert(trained(kind).path, tmp_path / "out", *edit, "--drop-optimizer")


def test_weights_that_only_the_optimizer_reaches_stay(tf, trained, tmp_path):
    model = trained("keras3").model
    path = tf.train.Checkpoint(optimizer=model.optimizer).write(str(tmp_path / "in"))
    convert(path, tmp_path / "out", "--drop-optimizer")
    kept = {f"optimizer/_trainable_variables/{i}{VALUE}" for i in range(6)}
    assert names(tf, tmp_path / "out") == kept | {GRAPH}


def test_layers_that_no_key_names_move_with_their_model(tf, tmp_path):
    import keras

    saved, restored = (keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)]) for _ in "ab")
    saved.compile("sgd")
    saved.optimizer.build(saved.trainable_variables)
    path = tf.train.Checkpoint(model=saved).write(str(tmp_path / "in"))
    tfckpt.convert(path, tmp_path / "out", rename="^model/=")
    tf.train.Checkpoint(restored).read(str(tmp_path / "out")).expect_partial()
    np.testing.assert_array_equal(restored(X), saved(X))


def test_layers_swap_despite_their_other_names(tf, tmp_path):
    import tf_keras as keras

    def build():
        return keras.Sequential([keras.Input((3,)), keras.layers.Dense(3), keras.layers.Dense(3)])

    saved, restored = build(), build()
    path = tf.train.Checkpoint(model=saved).write(str(tmp_path / "in"))
    tfckpt.convert(path, tmp_path / "out", rename=["s-0=s-x", "s-1=s-0", "s-x=s-1", "^model/="])
    tf.train.Checkpoint(restored).read(str(tmp_path / "out")).assert_consumed()
    for ours, theirs in zip(restored.layers, reversed(saved.layers), strict=True):
        np.testing.assert_array_equal(ours.kernel, theirs.kernel)


# ---- Plain objects ----


def program(tf, values):
    """Objects with a variable at each path, which is a tuple of attribute names."""
    root, variables = tf.train.Checkpoint(), {}
    for path, value in values.items():
        holder = root
        for name in path[:-1]:
            if not hasattr(holder, name):
                setattr(holder, name, tf.train.Checkpoint())
            holder = getattr(holder, name)
        variables[path] = tf.Variable(value)
        setattr(holder, path[-1], variables[path])
    return root, variables


def save(tf, folder, values):
    paths = {tuple(path.split("/")): value for path, value in values.items()}
    return program(tf, paths)[0].write(str(folder / "in"))


def assert_restores(tf, path, values):
    values = {tuple(k.split("/")) if isinstance(k, str) else k: v for k, v in values.items()}
    root, variables = program(tf, dict.fromkeys(values, -1.0))
    root.read(str(path)).assert_consumed()
    assert {path: float(variable) for path, variable in variables.items()} == values


NET = {"model/encoder/w": 1.0, "model/encoder/b": 2.0, "model/head/v": 3.0}


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (
            {"rename": "model/encoder=model/backbone"},
            ["model/backbone/w", "model/backbone/b", "model/head/v"],
        ),
        ({"rename": "^model/="}, ["encoder/w", "encoder/b", "head/v"]),
        (
            {"rename": "^=model/"},
            ["model/model/encoder/w", "model/model/encoder/b", "model/model/head/v"],
        ),
        ({"rename": "encoder/w=other/k"}, ["model/other/k", "model/encoder/b", "model/head/v"]),
        ({"rename": "head=encoder"}, ["model/encoder/w", "model/encoder/b", "model/encoder/v"]),
        ({"include": "encoder"}, ["model/encoder/w", "model/encoder/b"]),
        ({"exclude": "head", "rename": "encoder=head"}, ["model/head/w", "model/head/b"]),
    ],
)
def test_values_load_into_the_objects_that_their_keys_name(tf, tmp_path, edits, expected):
    tfckpt.convert(save(tf, tmp_path, NET), tmp_path / "out", **edits)
    assert_restores(tf, tmp_path / "out", dict(zip(expected, NET.values(), strict=False)))


PATHS = st.lists(st.sampled_from(["a", "b", "c.d/e"]), min_size=1, max_size=3).map(tuple)


def is_tree(paths):
    return not any(a != b and a == b[: len(a)] for a in paths for b in paths)


def key(path):
    return "/".join(name.replace(".", "..").replace("/", ".S") for name in path) + VALUE


@given(st.lists(st.tuples(PATHS, st.none() | PATHS), min_size=1, max_size=4), st.data())
def test_any_tree_becomes_any_other(tf, tmp_path, moves, data):
    old, new = {}, {}
    for i, (before, elsewhere) in enumerate(moves):
        after = data.draw(st.sampled_from([elsewhere, before, ("b", *before)]))
        if before not in old and after not in new and is_tree([*old, before]):
            if after and is_tree([*new, after]):
                new[after] = float(i)
            old[before] = float(i)
    assume(new)
    path = program(tf, old)[0].write(str(tmp_path / "in"))
    places = {value: after for after, value in new.items()}
    kept = [before for before in old if old[before] in places]
    tfckpt.convert(
        path,
        tmp_path / "out",
        overwrite=True,
        include=[rf"^\Q{key(before)}\E" for before in kept],
        rename=[*(rf"^\Q{key(b)}\E=+{key(places[old[b]])}" for b in kept), r"^\+="],
    )
    assert_restores(tf, tmp_path / "out", new)


def test_a_program_that_has_a_dropped_object_notices(tf, tmp_path):
    tfckpt.convert(save(tf, tmp_path, NET), tmp_path / "out", exclude="head")
    with pytest.raises(AssertionError, match="not bound"):
        assert_restores(tf, tmp_path / "out", NET)


def test_a_moved_value_waits_for_an_object_made_later(tf, tmp_path):
    tfckpt.convert(save(tf, tmp_path, {"w": 5.0}), tmp_path / "out", rename="^=a/b/")
    root = tf.train.Checkpoint()
    status = root.read(str(tmp_path / "out"))
    root.a = tf.train.Checkpoint()
    root.a.b = tf.train.Checkpoint()
    root.a.b.w = tf.Variable(0.0)
    status.assert_consumed()
    assert float(root.a.b.w) == 5


@pytest.mark.parametrize(
    "rule", [r"/\.ATTRIBUTES/.*=", "VARIABLE_VALUE=X", "^model/=/", "^[^.]*/=/"]
)
def test_what_the_graph_cannot_express_is_refused(tf, tmp_path, rule):
    path = save(tf, tmp_path, {"model/w": 1.0})
    assert "cannot express" in refusal(path, tmp_path / "out", "--rename", rule)
    exported = convert(path, tmp_path / "out.npz", "--rename", rule)
    assert "leaving out the object graph" in exported.stderr
    assert GRAPH not in tfckpt.open(tmp_path / "out.npz")


def test_without_the_graph_a_saver_restores_by_name(tf, tmp_path):
    edits = ["--exclude", GRAPH, "--rename", r"/\.ATTRIBUTES/.*="]
    assert "left out" in convert(save(tf, tmp_path, NET), tmp_path / "out", *edits).stderr
    assert names(tf, tmp_path / "out") == set(NET)


def test_a_name_alone_makes_no_optimizer(tf, tmp_path):
    path = save(tf, tmp_path, {"optimizer/kernel": 1.0, "cell/iter": 2.0, "cell/decay": 3.0})
    assert "matches no optimizer state" in refusal(path, tmp_path / "out", "--drop-optimizer")


def test_a_tables_two_tensors_share_one_fate(tf, tmp_path):
    def table():
        return tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, [-1.0])

    saved, restored = table(), table()
    saved.insert(tf.constant([7], tf.int64), [[2.5]])
    path = tf.train.Checkpoint(ids=saved, w=tf.Variable(1.0)).write(str(tmp_path / "in"))
    for edit in [("--exclude", "-keys"), ("--rename", "ids(.*keys)=x$1"), ("--rename", "keys=k")]:
        assert "cannot express" in refusal(path, tmp_path / "out", *edit)
    assert "as a table" in refusal(path, tmp_path / "out", "--densify", "ids=8")
    tfckpt.convert(path, tmp_path / "out", include="^ids", rename="^ids=vocabulary")
    tf.train.Checkpoint(vocabulary=restored).read(str(tmp_path / "out")).assert_consumed()
    assert restored.lookup(tf.constant(7, tf.int64)).numpy().tolist() == [2.5]
    tfckpt.convert(path, tmp_path / "out.npz", clean_names=True)
    assert set(np.load(tmp_path / "out.npz")) == {"ids-keys", "ids-values", "w"}


def with_slots(tf, shapes, optimizer_name="optimizer"):
    optimizer = tf.compat.v1.train.MomentumOptimizer(0.1, 0.9)
    variables = {name: tf.Variable(tf.random.normal(shape)) for name, shape in shapes.items()}
    optimizer.apply_gradients([(tf.random.normal(v.shape), v) for v in variables.values()])
    slots = {name: optimizer.get_slot(v, "momentum") for name, v in variables.items()}
    return tf.train.Checkpoint(**variables, **{optimizer_name: optimizer}), slots


def test_slots_follow_their_variable(tf, tmp_path):
    saved, old_slots = with_slots(tf, {"emb": (2, 3), "head": (4,)})
    tfckpt.convert(
        saved.write(str(tmp_path / "in")),
        tmp_path / "out",
        exclude=r"^head/\.ATTR",
        resize=r"^emb/\.ATTR=0:5",
        transpose="^emb",
        rename=[r"^emb/\.ATTR=table/.ATTR", "/optimizer/=/opt/"],
    )
    restored, slots = with_slots(tf, {"table": (3, 5)}, "opt")
    restored.read(str(tmp_path / "out")).assert_consumed()
    for ours, theirs in [(restored.table, saved.emb), (slots["table"], old_slots["emb"])]:
        np.testing.assert_array_equal(ours, np.pad(theirs, [(0, 3), (0, 0)]).T)


def test_a_slot_cannot_leave_its_variable(tf, tmp_path):
    path = with_slots(tf, {"w": (2,)})[0].write(str(tmp_path / "in"))
    assert "cannot express" in refusal(path, tmp_path / "out", "--rename", r"^w/\.OPT=v/.OPT")


def test_a_rescued_checkpoint_restores(tf, tmp_path):
    path = save(tf, tmp_path, NET)
    data = tmp_path / "in.data-00000-of-00001"
    data.write_bytes(data.read_bytes().replace(np.float32(3).tobytes(), bytes(4), 1))
    tfckpt.convert(path, tmp_path / "out", skip_damaged=True)
    assert_restores(tf, tmp_path / "out", {"model/encoder/w": 1.0, "model/encoder/b": 2.0})


@pytest.mark.corpus
def test_published_graphs_can_be_renamed_and_back(tf, tmp_path):
    checked = 0
    for sample in corpus_samples("public"):
        listing = cli("ls", sample, status=None)
        if listing.returncode or GRAPH not in listing.stdout or "broken" in sample.name:
            continue
        if cli("verify", sample, status=None).returncode:
            continue
        tfckpt.convert(sample, tmp_path / "a", rename="^=outer/", overwrite=True)
        tfckpt.convert(tmp_path / "a", tmp_path / "b", rename="^outer/=", overwrite=True)
        assert names(tf, tmp_path / "b") == set(tfckpt.open(sample))
        checked += 1
    assert checked


# ---- Shared weights ----


def test_include_keeps_what_a_scope_shares(tf, tmp_path):
    def objects(*values):
        tied, x, y = map(tf.Variable, values)
        node = tf.train.Checkpoint
        return node(encoder=node(emb=tied, x=x), decoder=node(emb=tied, y=y))

    path = objects(1.0, 2.0, 3.0).write(str(tmp_path / "tied"))
    assert "decoder/emb" + VALUE in names(tf, path)
    assert "1 shared weight" in convert(path, tmp_path / "out", "--include", "^encoder/").stderr
    restored = objects(0.0, 0.0, 0.0)
    tf.train.Checkpoint(encoder=restored.encoder).read(str(tmp_path / "out")).assert_consumed()
    assert (restored.encoder.emb, restored.encoder.x, restored.decoder.y) == (1, 2, 0)

    convert(path, tmp_path / "out", "--include", "^encoder/(?!emb)")
    assert names(tf, tmp_path / "out") == {GRAPH, "encoder/x" + VALUE}
    assert "1 weight shared" in convert(path, tmp_path / "out", "--exclude", "^decoder/").stderr
    assert "shared" not in convert(path, tmp_path / "out", "--exclude", "/y/").stderr


def test_a_shared_weight_keeps_its_slots_and_a_parent_is_not_shared(tf, tmp_path):
    node, tied = tf.train.Checkpoint, tf.Variable([1.0])
    optimizer = tf.compat.v1.train.MomentumOptimizer(0.0, 0.9)
    optimizer.apply_gradients([(tf.ones(1), tied)])
    model = node(b=node(emb=tied), a=node(emb=tied), head=tf.Variable(2.0))
    model.b.parent = model
    path = node(model=model, optimizer=optimizer).write(str(tmp_path / "in"))
    convert(path, tmp_path / "out", "--include", "^model/b/")
    slot = "model/a/emb/.OPTIMIZER_SLOT/optimizer/momentum"
    assert names(tf, tmp_path / "out") == {GRAPH, "model/a/emb" + VALUE, slot + VALUE}


def export_model(path, target):
    notes = convert(path, target, "--clean-names", "--include", "^model/|^step/").stderr
    return safetensors.numpy.load_file(target), notes


@pytest.mark.parametrize("has_own", [True, False])
def test_an_export_has_the_weights_of_a_shared_submodel(tf, tmp_path, has_own):
    keras = __import__("tf_keras")
    encoder = sequential(keras)
    model = keras.Sequential([encoder, keras.layers.Dense(2) if has_own else keras.layers.ReLU()])
    model(X)
    objects = tf.train.Checkpoint(model=model, encoder=encoder, first=encoder.layers[0])
    objects.step = tf.Variable(0)
    arrays, _ = export_model(objects.write(str(tmp_path / "in")), tmp_path / "out.safetensors")
    assert len(arrays) == len(model.weights) + 1


def test_a_second_list_of_the_layers_does_not_defeat_a_pattern(tf, tmp_path):
    model = sequential(__import__("tf_keras"))
    model.compile("sgd", "mse")
    model.train_on_batch(X, X[:, :2])
    model.save(str(tmp_path / "saved"))
    everything = set(tfckpt.open(tmp_path / "saved"))
    head = {name for name in everything if name.startswith("layer_with_weights-2/")}
    for edit in ("--include", "^(?!layer_with_weights-2/)"), ("--exclude", "weights-2/"):
        assert "shared" not in convert(tmp_path / "saved", tmp_path / "out", *edit).stderr
        assert head and names(tf, tmp_path / "out") == everything - head


def with_optimizer(tf, model, path):
    model(X)
    optimizer = __import__("keras").optimizers.Adam()
    optimizer.build(model.trainable_variables)
    return tf.train.Checkpoint(model=model, optimizer=optimizer).write(str(path))


def test_an_export_has_the_weights_that_are_keyed_under_the_optimizer(tf, tmp_path):
    model = sequential(__import__("keras"))
    path = with_optimizer(tf, model, tmp_path / "in")
    arrays, notes = export_model(path, tmp_path / "out.safetensors")
    assert len(arrays) == len(model.weights) and "note" not in notes


def test_weights_that_no_path_of_the_model_leads_to_are_named(tf, tmp_path):
    keras = __import__("keras")

    class Listed(keras.Model):
        def __init__(self):
            super().__init__()
            self.norm, self.blocks = keras.layers.BatchNormalization(), [keras.layers.Dense(2)]

        def call(self, x):
            return self.blocks[0](self.norm(x))

    path = with_optimizer(tf, Listed(), tmp_path / "in")
    assert "a program that has it" in convert(path, tmp_path / "less", "--drop-optimizer").stderr
    for source in path, tmp_path / "less":
        arrays, notes = export_model(source, tmp_path / "out.safetensors")
        assert len(arrays) == 4 and "leaves out 2 trained weights" in notes


# ---- Merging ----


def two_halves(tf, encoder=0.0, head=0.0):
    """Checkpoints of one model's halves, and of all of it. An optimizer has slots in both."""
    node = tf.train.Checkpoint
    parts = {"encoder": tf.Variable([encoder]), "head": tf.Variable([head])}
    optimizer = tf.compat.v1.train.MomentumOptimizer(0.0, 0.9)
    optimizer.apply_gradients([(tf.identity(v) * 10, v) for v in parts.values()])
    halves = [node(model=node(**{name: v}), optimizer=optimizer) for name, v in parts.items()]
    return halves, node(model=node(**parts), optimizer=optimizer)


@pytest.mark.parametrize("second", ["checkpoint", "keys alone"])
@pytest.mark.parametrize("order", [1, -1])
def test_merged_checkpoints_restore_by_one_graph(tf, tmp_path, second, order):
    halves, _ = two_halves(tf, 1.0, 2.0)
    paths = [half.save(str(tmp_path / f"half{i}")) for i, half in enumerate(halves)]
    if second == "keys alone":
        convert(paths[1], tmp_path / "head.npz", "--exclude", GRAPH)
        paths[1] = tmp_path / "head.npz"
    else:
        moving = cli("merge", *paths, "-o", tmp_path / "all", "--move", status=2)
        assert "new object graph" in moving.stderr
    cli("merge", *paths[::order], "-o", tmp_path / "all")
    _, whole = two_halves(tf)
    whole.restore(str(tmp_path / "all")).assert_consumed()
    variables = whole.model.encoder, whole.model.head
    assert [float(v[0]) for v in variables] == [1, 2] and whole.save_counter == 1
    assert [float(whole.optimizer.get_slot(v, "momentum")[0]) for v in variables] == [10, 20]


def test_a_merge_keeps_an_alias_that_only_one_input_has(tf, tmp_path):
    node = tf.train.Checkpoint
    inner = node(b=tf.Variable(2.0))
    node(model=node(a=tf.Variable(1.0))).write(str(tmp_path / "a"))
    node(alias=inner, model=inner).write(str(tmp_path / "b"))
    tfckpt.merge([tmp_path / "a", tmp_path / "b"], tmp_path / "all")
    model = node(a=tf.Variable(0.0), b=tf.Variable(0.0))
    node(model=model).read(str(tmp_path / "all")).assert_consumed()
    assert (model.a, model.b) == (1, 2)


@given(st.data())
def test_any_split_of_a_graph_merges_whole(tf, tmp_path_factory, data):
    """Each object hangs from one or two earlier ones, so that some are shared."""
    count = data.draw(st.integers(2, 7))
    parents = [data.draw(st.sets(st.integers(0, i), min_size=1, max_size=2)) for i in range(count)]
    owners = data.draw(st.lists(st.integers(0, 2), min_size=count, max_size=count))

    def build(values):
        objects = [tf.train.Checkpoint()]
        for i, value in enumerate(values):
            held = {} if value is None else {"v": tf.Variable(value)}
            objects.append(tf.train.Checkpoint(**held))
            for parent in parents[i]:
                setattr(objects[parent], f"o{i}", objects[-1])
        return objects

    folder = tmp_path_factory.mktemp("split")
    for part in range(3):
        share = [i + 1.0 if owner == part else None for i, owner in enumerate(owners)]
        build(share)[0].write(str(folder / f"part{part}"))
    tfckpt.merge([folder / f"part{part}" for part in range(3)], folder / "all")
    root, *objects = build([0.0] * count)
    root.read(str(folder / "all")).assert_consumed()
    assert [float(node.v) for node in objects] == [i + 1.0 for i in range(count)]


def test_layers_that_only_have_one_number_stay_apart(tmp_path):
    keras = __import__("tf_keras")
    layers = keras.layers

    def model(*middle):
        return keras.Sequential([keras.Input((3,)), layers.Dense(3), *middle])

    body = model(layers.Dropout(0.1), layers.Dense(3))
    other = model(layers.Dense(3), layers.Dense(2))
    body.save_weights(str(tmp_path / "body"))
    other.save_weights(str(tmp_path / "other"))
    convert(tmp_path / "other", tmp_path / "head", "--include", "layer_with_weights-2")
    tfckpt.merge([tmp_path / "body", tmp_path / "head"], tmp_path / "all")
    whole = model(layers.Dropout(0.1), layers.Dense(3), layers.Dense(2))
    whole.load_weights(str(tmp_path / "all")).assert_consumed()
    np.testing.assert_array_equal(whole(X), other.layers[-1](body(X)))


def cut_off_graph(path):
    data = data_file(Path(path))
    os.truncate(data, os.path.getsize(data) - 20)


def test_a_merge_rebuilds_a_damaged_graph_only_if_asked(tf, tmp_path):
    halves, _ = two_halves(tf, 1.0, 2.0)
    paths = [half.save(str(tmp_path / f"half{i}")) for i, half in enumerate(halves)]
    cut_off_graph(paths[1])
    assert "truncated" in cli("merge", *paths, "-o", tmp_path / "all", status=2).stderr
    cli("merge", *paths, "-o", tmp_path / "all", "--skip-damaged")
    _, whole = two_halves(tf)
    whole.restore(str(tmp_path / "all")).assert_consumed()
    assert (whole.model.encoder[0], whole.model.head[0]) == (1, 2)


@pytest.mark.parametrize("spare_has", [["a"], ["a", "b", "c"]])
def test_a_graph_of_other_keys_is_not_borrowed(tf, tmp_path, spare_has):
    def objects(keys, value):
        return tf.train.Checkpoint(**{key: tf.Variable(value) for key in keys})

    path = objects("ab", 1.0).write(str(tmp_path / "in"))
    filling = "--fill-from", objects(spare_has, 2.0).write(str(tmp_path / "spare"))
    cut_off_graph(path)
    assert "for other keys" in refusal(path, tmp_path / "out", *filling)
    convert(path, tmp_path / "out", *filling, "--skip-damaged")
    restored = objects("ab", 0.0)
    restored.read(str(tmp_path / "out")).assert_consumed()
    assert (restored.a, restored.b) == (1, 1)


def test_graphs_that_contradict_each_other_are_not_merged(tf, tmp_path):
    node, tied = tf.train.Checkpoint, tf.Variable(1.0)
    node(a=tied, b=tied).write(str(tmp_path / "tied"))
    node(b=tf.Variable(2.0)).write(str(tmp_path / "apart"))
    with pytest.raises(tfckpt.UnsupportedError, match="values of one object"):
        tfckpt.merge([tmp_path / "tied", tmp_path / "apart"], tmp_path / "all")
    with pytest.raises(tfckpt.InvalidArgumentError, match="appears twice"):
        tfckpt.merge([tmp_path / "apart", tmp_path / "apart"], tmp_path / "all")
