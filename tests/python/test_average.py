"""Averages against NumPy, restored by TensorFlow."""

import numpy as np
import pytest

import servers
import tfckpt
from support import COMMAND, cli, peak_memory
from test_cast import FLOATS, SMALL, bits, every_value, round_exactly

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def average(tmp_path):
    def of_arrays(arrays, **options):
        inputs = [{"x": array} for array in arrays]
        tfckpt.average(inputs, tmp_path / "mean", overwrite=True, **options)
        return tfckpt.load(tmp_path / "mean")["x"]

    return of_arrays


@pytest.mark.parametrize("weights", [None, [0.1, 0.7, 3, 1e-3, 11]])
@pytest.mark.parametrize("dtype", [*FLOATS, "complex64", "complex128"])
def test_identical_inputs_change_no_bit(average, dtype, weights):
    random = np.frombuffer(np.random.default_rng(0).bytes(2**19), dtype)
    values = every_value(dtype) if dtype in SMALL else random
    assert average([values] * 5, weights=weights).tobytes() == values.tobytes()


@pytest.mark.parametrize("dtype", FLOATS)
def test_shared_values_stay_among_others(average, dtype):
    values = np.random.default_rng(0).normal(size=5000).astype(dtype)
    values[1] = -0.0
    other = values.copy()
    other[0] = 3
    np.testing.assert_array_equal(bits(average([values, other, values]))[1:], bits(values)[1:])


@pytest.mark.parametrize("weights", [None, [1, 2.5, 0.3]])
@pytest.mark.parametrize("dtype", [*FLOATS[:6], "complex64"])
def test_summed_in_float64_and_rounded_once(average, dtype, weights):
    random = np.random.default_rng(0).normal(size=(2, 3, 70_001))
    arrays = (random[0] + 1j * random[1] if dtype == "complex64" else random[0]).astype(dtype)
    parts = (arrays.view(np.float32) if dtype == "complex64" else arrays).astype(np.float64)
    shares = weights or [1, 1, 1]
    mean = sum(share * part for share, part in zip(shares, parts, strict=True)) / sum(shares)
    expected = round_exactly(mean, dtype) if dtype in SMALL else mean
    expected = expected.astype(np.float32).view(dtype) if dtype == "complex64" else expected
    np.testing.assert_array_equal(average(arrays, weights=weights), expected.astype(dtype))


def test_extremes(average):
    assert average([np.array([1.7e308]), np.array([1.5e308])]).tolist() == [1.6e308]
    special = average([np.array([np.inf, np.nan, np.inf], "f2"), np.array([1, 1, -np.inf], "f2")])
    np.testing.assert_array_equal(special, [np.inf, np.nan, np.nan])
    assert average([np.array([2.0]), np.array([np.nan])], weights=[1, 0]).tolist() == [2]


@pytest.mark.parametrize(
    ("other", "options", "words"),
    [
        ({"x": np.zeros(2), "y": np.zeros(2)}, {}, "only .* has 'y'"),
        ({}, {}, "only .* has 'x'"),
        ({"x": np.zeros(3)}, {}, r"float64 \[2\] in one and float64 \[3\]"),
        ({"x": np.zeros(2, np.float32)}, {}, "float32"),
        ({"x": np.zeros(2)}, {"weights": [1]}, "1 weight given for 2"),
        ({"x": np.zeros(2)}, {"weights": [1, -1]}, "negative"),
        ({"x": np.zeros(2)}, {"weights": [1, np.nan]}, "finite"),
        ({"x": np.zeros(2)}, {"weights": [0, 0]}, "all weights are 0"),
        ({"x": np.zeros(2)}, {"last": 2}, "folder"),
    ],
)
def test_refusals(tmp_path, other, options, words):
    with pytest.raises(ValueError, match=words):
        tfckpt.average([{"x": np.zeros(2)}, other], tmp_path / "mean", **options)
    assert not list(tmp_path.iterdir())


def test_the_last_of_a_training_run_restore_in_tensorflow(tf, tmp_path):
    weight, step = tf.Variable([0.0, 0.0]), tf.Variable(0, dtype=tf.int64)
    checkpoint = tf.train.Checkpoint(weight=weight, step=step)
    manager = tf.train.CheckpointManager(checkpoint, tmp_path / "run", max_to_keep=4)
    for number in range(8, 13):
        weight.assign([number, -2.0 * number])
        manager.save(step.assign(number))

    cli("average", tmp_path / "run", "--last", 3, "--weights", "2, 1,1", "-o", tmp_path / "mean")
    checkpoint.restore(str(tmp_path / "mean")).assert_consumed()
    assert (weight.numpy().tolist(), step.numpy()) == ([10.75, -21.5], 12)

    small = tmp_path / "small.safetensors"
    tfckpt.average(tmp_path / "run", small, last=2, include="weight", clean_names=True, cast="f16")
    assert tfckpt.load(small)["weight"].tobytes() == np.array([11.5, -23], "f2").tobytes()
    for arguments, words in [
        (["--last", 5], "has 4 checkpoints"),
        ([], "--last"),
        (["--last", 2, "--weights", "1,x"], "takes numbers"),
    ]:
        refused = cli("average", tmp_path / "run", *arguments, "-o", tmp_path / "no", status=2)
        assert words in refused.stderr


def test_slices_are_those_of_the_last(tf, tmp_path):
    matrix = np.arange(24, dtype=np.float32).reshape(6, 4)
    tfckpt.convert({"x": matrix}, tmp_path / "a", partition={"x": (2, 1)}, format="tf-v1")
    tfckpt.convert({"x": 3 * matrix}, tmp_path / "b", partition={"x": 3})
    cli("average", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "mean")
    assert tfckpt.open(tmp_path / "mean")["x"].slices == tfckpt.open(tmp_path / "b")["x"].slices
    np.testing.assert_array_equal(tf.train.load_variable(str(tmp_path / "mean"), "x"), 2 * matrix)


def test_a_damaged_input_publishes_nothing(tmp_path):
    for name in "ab":
        tfckpt.save({"x": np.ones(100_000)}, tmp_path / name)
    with open(tmp_path / "a.data-00000-of-00001", "r+b") as data:
        data.write(b"oops")
    with pytest.raises(tfckpt.CorruptError):
        tfckpt.average([tmp_path / "a", tmp_path / "b"], tmp_path / "mean")
    assert not list(tmp_path.glob("mean*"))


def test_memory_grows_with_neither_inputs_nor_threads(tmp_path):
    for i in range(2):
        tfckpt.save({"x": np.full(2**21, i, np.float32)}, tmp_path / str(i))
    paths = [tmp_path / str(i % 2) for i in range(200)]
    assert peak_memory(COMMAND, "average", *paths, "-o", tmp_path / "mean") < 64e6
    assert (tfckpt.load(tmp_path / "mean")["x"] == 0.5).all()

    tfckpt.save({"x": np.ones(2**25, "bfloat16")}, tmp_path / "narrow")
    paths = [tmp_path / "narrow"] * 2
    assert peak_memory(COMMAND, "average", *paths, "-o", tmp_path / "two", "--threads", 64) < 64e6


def test_a_checkpoint_given_twice_is_noted(tmp_path):
    tfckpt.save({"x": np.ones(2)}, tmp_path / "a")
    tfckpt.save({"x": np.ones(2)}, tmp_path / "b")
    assert "more than once" in cli("average", *"aba", "-o", "mean", cwd=tmp_path).stderr


def test_the_files_of_one_checkpoint_count_once(tmp_path):
    tfckpt.save({"v": 0.0, "w": 0.0}, tmp_path / "ckpt-1", shards=2)
    tfckpt.save({"v": 1.0, "w": 1.0}, tmp_path / "ckpt-2")
    cli("average", *tmp_path.glob("ckpt-*"), "-o", tmp_path / "mean")
    tfckpt.average(tmp_path.glob("ckpt-*"), tmp_path / "again")
    assert tfckpt.load(tmp_path / "mean") == tfckpt.load(tmp_path / "again") == {"v": 0.5, "w": 0.5}


def test_a_state_file_does_not_put_the_newest_checkpoint_first(tmp_path):
    for step in 1, 2:
        tfckpt.save({"step": step, "w": 4.0 * step}, tmp_path / f"ckpt-{step}", set_latest=True)
    tfckpt.average(sorted(tmp_path.iterdir()), tmp_path / "mean", weights=[1, 3])
    assert tfckpt.load(tmp_path / "mean") == {"step": 2, "w": 7}


def test_addresses_that_differ_only_in_their_queries_all_count(tmp_path):
    def serve_by_query(request):
        path, _, query = request.path.partition("?id=")
        request.path = f"/{query}.npz" if path == "/download" else path

    for value in 0, 1, 5:
        tfckpt.save({"w": float(value)}, tmp_path / f"{value}.npz")
    with servers.Server(tmp_path) as server:
        server.misbehave = serve_by_query
        inputs = [f"{server.url}/download?id={value}" for value in (0, 1)] + [tmp_path / "5.npz"]
        cli("average", *inputs, "-o", tmp_path / "mean", env=server.environment)
    assert tfckpt.load(tmp_path / "mean") == {"w": 2}
