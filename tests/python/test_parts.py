"""One job on many processes: with --part under any scheduler, and under MPI."""

import os
import re
import shutil
import signal
import subprocess
import threading

import numpy as np
import pytest

import servers
import tf_ops
import tfckpt
from checkpoints import data_file, flip_bit
from support import COMMAND, cli, cli_json, run
from tf_ops import assert_same

RNG = np.random.default_rng(0)
MPI_COMMAND = COMMAND.with_name("tfckpt-mpi")
MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "btl", "self,vader", "--mca", "pml", "ob1", "--mca", "oob_tcp_if_include", "lo"),
    *("--mca", "odls_base_sigkill_timeout", "0", "--mca", "mpi_yield_when_idle", "1"),
]


def model(seed):
    rng = np.random.default_rng(seed)
    return {
        "huge": rng.random((3001, 700), np.float32),
        "flat": rng.random((2, 150_000)),
        "half": rng.random((300, 300)).astype(np.float16),
        "names": np.array([b"a", b"bc"], object),
        "step": np.int64(5),
        "empty": np.zeros((0, 3), np.float32),
        **{f"bias{i}": rng.random(100, np.float32) for i in range(20)},
    }


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for seed in range(2):
        tfckpt.save(model(seed), folder / f"ck{seed}")
    tfckpt.save(model(0), folder / "v1", format="tf-v1")
    return folder


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    for i in range(11):
        report = {"w": RNG.random(50, np.float32), "n": np.int64(i)}
        tfckpt.save(report, folder / f"client{i}", format="tf-v1")
    return folder


def mpirun(ranks, *arguments, **options):
    return run(*MPIRUN, "-n", ranks, MPI_COMMAND, *arguments, **options)


def write_parts(count, *arguments):
    for index in range(count):
        cli(*arguments, f"--part={index}/{count}")


def assert_tensorflow_restores(path, expected):
    with tfckpt.open(path) as checkpoint:
        assert sorted(checkpoint) == sorted(expected)
        for name, values in expected.items():
            assert_same(tf_ops.restore(path, name, checkpoint[name].dtype), np.asarray(values))


def damage(inputs, tmp_path):
    """A copy with one flipped bit in the tensor that all the processes share."""
    for file in inputs.glob("ck0.*"):
        shutil.copy(file, tmp_path)
    flip_bit(data_file(tmp_path / "ck0"), 5_000_000)
    return tmp_path / "ck0"


@pytest.mark.parametrize(
    ("source", "count", "edits"),
    [
        ("ck0", 1, []),
        ("ck0", 40, []),
        ("v1", 3, ["--cast=huge=bfloat16", "--exclude=bias1", "--rename=^=m/"]),
        ("ck0", 3, ["--partition=huge=50:1"]),
        ("ck0", 4, ["--transpose=huge", "--resize=flat=1:100000"]),
    ],
)
def test_parts_join_to_what_one_process_writes(inputs, tmp_path, source, count, edits):
    cli("convert", inputs / source, "-o", tmp_path / "whole/ck", *edits)
    write_parts(count, "convert", inputs / source, "-o", tmp_path / "ck", *edits)
    assert "still in parts" in cli("ls", tmp_path / "ck", status=2).stderr
    cli("merge", tmp_path / "ck", "-o", tmp_path / "ck", "--move")
    assert_tensorflow_restores(tmp_path / "ck", tfckpt.load(tmp_path / "whole/ck"))
    assert not list(tmp_path.glob("*part*"))


def test_parts_can_be_named_in_any_way(inputs, tmp_path):
    for index in range(2):
        tfckpt.convert(inputs / "ck0", tmp_path / f"parts/p{index}", part=(index, 2))
    named = [tmp_path / "parts/p0", tmp_path / "parts/p1"]
    for number, paths in enumerate([named, [tmp_path / "parts"], sorted(tmp_path.glob("parts/*"))]):
        cli("merge", *paths, "-o", tmp_path / f"{number}.npz")
        cli("diff", inputs / "ck0", tmp_path / f"{number}.npz")
    tfckpt.merge(named, tmp_path / "ck", move=True)
    cli("diff", inputs / "ck0", tmp_path / "ck")


@pytest.mark.parametrize("source", ["ck0", "v1"])
def test_each_part_reads_about_its_share(inputs, tmp_path, source):
    total = sum(file.stat().st_size for file in inputs.glob(source + "*"))
    for index in range(4):
        trace = "strace", "-f", "-qq", "--trace=pread64", "-s0", "-o", tmp_path / "trace"
        arguments = inputs / source, "-o", tmp_path / "ck", f"--part={index}/4", "--threads=1"
        run(*trace, COMMAND, "convert", *arguments)
        read = sum(
            map(int, re.findall(r"= (\d+)$", (tmp_path / "trace").read_text(), re.MULTILINE))
        )
        assert 0.2 < read / total < 0.35


def test_a_merge_looks_for_parts_in_one_listing(tmp_path):
    paths = [tmp_path / "in" / f"ck{i}" for i in range(20)]
    for path in paths:
        tfckpt.save({path.name: np.float32(1)}, path)
    trace = "strace", "-qq", "--trace=openat", "-o", tmp_path / "trace"
    run(*trace, COMMAND, "merge", *paths, "-o", tmp_path / "all.npz")
    assert len(tfckpt.load(tmp_path / "all.npz")) == len(paths)
    assert len(re.findall(r'/in/?".*O_DIRECTORY', (tmp_path / "trace").read_text())) == 1


def test_an_incomplete_or_mismatched_set_is_refused(inputs, tmp_path):
    def refusal(*paths):
        return cli("merge", *paths, "-o", tmp_path / "out", "--move", status=2).stderr

    def part(name, *arguments):
        cli(*arguments, "-o", tmp_path / name)
        return tmp_path / name

    first = part("a", "convert", inputs / "ck0", "--part=0/2")
    assert "part 1 is missing" in refusal(first)
    assert (
        "only one part"
        in cli("convert", f"{first}.part-00000-of-00002", "-o", first, status=2).stderr
    )
    assert "given twice" in refusal(first, part("b", "convert", inputs / "ck0", "--part=0/2"))
    others = [
        part("c", "convert", inputs / "ck1", "--part=1/2"),
        part("d", "convert", inputs / "ck0", "--part=1/3"),
        part("e", "convert", inputs / "ck0", "--part=1/2", "--cast=bias=float16"),
        inputs / "ck1",
    ]
    for other in others:
        assert "not parts of one job" in refusal(first, other)
    both = inputs / "ck0", inputs / "ck1"
    weighted = [
        part(f"w{i}", "average", *both, f"--weights=1,{i + 1}", f"--part={i}/2") for i in (0, 1)
    ]
    assert "not parts of one job" in refusal(*weighted)
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize("edit", ["--exclude=step", "--cast=bias=float16"])
def test_a_finished_part_is_not_redone(inputs, tmp_path, edit):
    arguments = "-o", tmp_path / "ck", "--part=0/2", edit
    data = tmp_path / "ck.part-00000-of-00002.data-00000-of-00001"
    cli("convert", inputs / "ck0", *arguments)
    written = data.stat()
    assert "already written" in cli("convert", inputs / "ck0", *arguments).stderr
    assert data.stat().st_mtime_ns == written.st_mtime_ns
    assert "--force" in cli("convert", inputs / "ck1", *arguments, status=2).stderr
    os.truncate(data, 10)
    cli("convert", inputs / "ck0", *arguments)
    assert data.stat().st_size == written.st_size


def test_the_join_finds_damage_in_a_slice_that_parts_share(inputs, tmp_path):
    write_parts(3, "convert", damage(inputs, tmp_path), "-o", tmp_path / "out")
    for move in [], ["--move"]:
        message = cli("merge", tmp_path / "out", "-o", tmp_path / "out", *move, status=2).stderr
        assert "tensor 'huge': its checksum does not match" in message
    assert not (tmp_path / "out.index").exists()


def test_verifying_in_parts_covers_everything_once(inputs, tmp_path):
    damaged = damage(inputs, tmp_path)
    verdicts = [cli_json("verify", damaged, f"--part={i}/3", status=None) for i in range(3)]
    assert [found["name"] for verdict in verdicts for found in verdict["damage"]] == ["huge"]
    assert sum(v["bytes"] for v in verdicts) == cli_json("verify", inputs / "ck0")["bytes"]


def assert_aggregate(path, reports):
    loaded = [tfckpt.load(report) for report in reports.iterdir()]
    assert tf_ops.restore(path, "n", "int64") == sum(report["n"] for report in loaded)
    mean = np.mean([report["w"] for report in loaded], axis=0, dtype=np.float64)
    np.testing.assert_allclose(tf_ops.restore(path, "w", "float32"), mean, rtol=1e-7)


@pytest.mark.parametrize("count", [3, 13])
def test_aggregating_in_parts(reports, tmp_path, count):
    arguments = "aggregate", reports, "-o", tmp_path / "ck", "--sum=n", "--mean=w"
    write_parts(count - 1, *arguments[:3], tmp_path / "other", *arguments[4:])
    write_parts(count, *arguments)
    assert "already written" in cli(*arguments, f"--part=0/{count}").stderr
    assert "not parts of one job" in cli("merge", tmp_path, "-o", tmp_path / "ck", status=2).stderr
    cli("merge", tmp_path / "ck", "-o", tmp_path / "ck", "--move")
    assert_aggregate(tmp_path / "ck", reports)
    assert not list(tmp_path.glob("ck.part*"))


@pytest.mark.parametrize("ranks", range(1, 6))
def test_mpi_gives_what_one_process_gives(inputs, reports, tmp_path, ranks):
    mpirun(ranks, "convert", inputs / "ck0", "-o", tmp_path / "run/ck", "--set-latest")
    assert_tensorflow_restores(tmp_path / "run/ck", model(0))
    with tfckpt.open(tmp_path / "run") as checkpoint:
        assert len(checkpoint["huge"].slices) >= ranks * 0.7 or ranks == 1
        assert not checkpoint["half"].slices

    both = inputs / "ck0", inputs / "ck1"
    cli("average", *both, "-o", tmp_path / "alone")
    mpirun(ranks, "average", *both, "-o", tmp_path / "mean")
    assert_tensorflow_restores(tmp_path / "mean", tfckpt.load(tmp_path / "alone"))

    mpirun(ranks, "aggregate", reports, "-o", tmp_path / "total", "--sum=n", "--mean=w")
    assert_aggregate(tmp_path / "total", reports)
    assert mpirun(ranks, "verify", inputs / "ck0").stdout == cli("verify", inputs / "ck0").stdout
    assert not list(tmp_path.rglob("*part*"))


def test_mpi_finds_damage_in_a_slice_that_ranks_share(inputs, tmp_path):
    damaged = damage(inputs, tmp_path)
    assert "tensor 'huge': its checksum" in mpirun(3, "verify", damaged, status=1).stdout
    assert (
        "tensor 'huge': its checksum"
        in mpirun(3, "convert", damaged, "-o", tmp_path / "out", status=2).stderr
    )
    assert not (tmp_path / "out.index").exists()


def test_a_killed_rank_leaves_no_target_and_a_rerun_completes_it(inputs, tmp_path):
    """The source comes from a server that keeps the last rank waiting until it is killed."""
    size = (inputs / "ck0.data-00000-of-00001").stat().st_size
    waiting, killed = threading.Event(), threading.Event()

    def hold_the_end(request):
        if request.headers["Range"].endswith(f"-{size - 1}") and not killed.is_set():
            waiting.set()
            killed.wait(60)

    with servers.Server(inputs) as server:
        server.misbehave = hold_the_end
        arguments = ["convert", f"{server.url}/ck0", "-o", tmp_path / "ck"]
        record_pid = f'echo $$ > "{tmp_path}/pid$OMPI_COMM_WORLD_RANK"; exec "$@"'
        argv = [*MPIRUN, "-n", "3", "sh", "-c", record_pid, "sh", MPI_COMMAND, *arguments]
        with subprocess.Popen(argv, env=os.environ | {"no_proxy": "*"}) as job:
            assert waiting.wait(60)
            while len(list(tmp_path.glob("*.index"))) < 2 and job.poll() is None:
                killed.wait(0.05)
            os.kill(int((tmp_path / "pid2").read_text()), signal.SIGKILL)
            killed.set()
            assert job.wait(60) != 0
        assert not (tmp_path / "ck.index").exists()
        assert "already written" in mpirun(3, *arguments, env=server.environment).stderr
    assert_tensorflow_restores(tmp_path / "ck", model(0))
    assert not list(tmp_path.glob("*part*"))


def test_one_rank_that_fails_ends_the_job(inputs, tmp_path):
    (tmp_path / "ck.part-00001-of-00002.index").touch()
    assert "part 1" in mpirun(2, "convert", inputs / "ck0", "-o", tmp_path / "ck", status=2).stderr
    assert not (tmp_path / "ck.index").exists()
