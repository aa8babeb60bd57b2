"""Reading from URLs. A real S3 server has its own tests, in tests/s3."""

import base64
import os
import signal
import subprocess
import threading

import numpy as np
import pytest

import servers
import tf_ops
import tfckpt
from support import COMMAND, cli, cli_json, run_python
from tf_ops import Piece, assert_same

NAME = "mön key+1&2"
RNG = np.random.default_rng(0)
TABLE = RNG.random((4000, 500), np.float32)
TENSORS = {"table": TABLE, "ids": RNG.integers(0, 1 << 40, 50_000), "step": np.int64(7)}
SECRETS = {
    "AWS_ACCESS_KEY_ID": "HUSHKEYID",
    "AWS_SECRET_ACCESS_KEY": "HUSH/KEY",
    "AWS_SESSION_TOKEN": "HUSH-SESSION\r\n",
    "GOOGLE_OAUTH_ACCESS_TOKEN": "HUSH-OAUTH",
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    bucket = root / "bucket"
    tfckpt.save(TENSORS, bucket / "v2")
    for step in 9, 10, 8:
        tfckpt.save({"step": np.int64(step)}, bucket / NAME / f"series/ck-{step}")
    for name in "v2", "v2.safetensors", "v2.npz":
        cli("convert", bucket / "v2", "-o", bucket / NAME / name)
    options = "--format=tf-v1", "--shards=2", "--set-latest"
    cli("convert", bucket / "v2", "-o", bucket / NAME / "run/v1", *options)
    cli("convert", bucket / "v2", "-o", bucket / NAME / "saved/variables/variables")
    (bucket / "empty").touch()
    return root


@pytest.fixture
def server(root):
    with servers.Server(root) as server:
        yield server


@pytest.fixture(scope="module")
def nginx(root, tmp_path_factory):
    with servers.nginx(root, tmp_path_factory.mktemp("nginx")) as addresses:
        yield addresses


def assert_converts(url, tmp_path, env):
    cli("convert", url, "-o", tmp_path / "copy", "--force", "--format=tf-v2", env=env)
    for name, values in TENSORS.items():
        assert_same(tfckpt.load(tmp_path / "copy")[name], np.asarray(values))


PATHS = ["v2", "v2.index", "v2.data-00000-of-00001", "v2.safetensors", "v2.npz", "run", "saved/"]


@pytest.mark.parametrize("path", [*PATHS, "run/v1-?????-of-00002"])
def test_nginx_serves_every_format_and_path_form(nginx, tmp_path, path):
    plain, secure, certificate = nginx
    env = servers.CLEAN_ENVIRONMENT | {"CURL_CA_BUNDLE": certificate}
    assert_converts(f"{plain}/bucket/{NAME}/{path}", tmp_path, env)
    assert_converts(f"{secure}/bucket/m%C3%B6n%20key+1&2/{path}", tmp_path, env)


def test_what_nginx_cannot_give_is_explained(nginx):
    plain, secure, certificate = nginx
    env = servers.CLEAN_ENVIRONMENT
    assert "certificate" in cli("ls", f"{secure}/bucket/v2", status=2, env=env).stderr
    assert "no such file" in cli("ls", f"{plain}/bucket/absent", status=2, env=env).stderr
    assert "empty" in cli("ls", f"{plain}/bucket/empty", status=2, env=env).stderr
    trusting = env | {"CURL_CA_BUNDLE": certificate}
    assert "not HTTPS" in cli("ls", f"{secure}/insecure/bucket/v2", status=2, env=trusting).stderr


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_buckets_open_by_name_and_by_paged_listing(server, tmp_path, scheme):
    for path in [*PATHS, "run/v1"]:
        assert_converts(f"{scheme}://bucket/{NAME}/{path}", tmp_path, server.environment)
    listed = cli_json("ls", f"{scheme}://bucket/{NAME}/series", env=server.environment)
    assert listed["path"] == f"{scheme}://bucket/{NAME}/series/ck-10"
    assert not any(headers["Authorization"] for _, headers, _ in server.seen)


def test_listing_fetches_only_the_index_in_one_request(server, root):
    cli("ls", f"{server.url}/bucket/v2", env=server.environment)
    assert [path for path, *_ in server.seen] == ["/bucket/v2.index"]
    # The first block of a V1 file holds its catalogue, and any small tensors that sort first.
    for path, most in ("v2.safetensors", 20_000), ("v2.npz", 150_000), ("run", 400_000):
        server.sent = 0
        cli("ls", f"{server.url}/bucket/{NAME}/{path}", env=server.environment)
        assert server.sent < most


def test_a_read_costs_only_its_stored_slices(server, root, monkeypatch):
    """This also reads a URL with TensorFlow, and so its own curl, in the process."""
    monkeypatch.setenv("no_proxy", "*")
    rows = [Piece("t", "float32", TABLE, ((at, 500), None)) for at in range(0, 4000, 500)]
    tf_ops.save(root / "sliced", rows, "tf-v2")
    with tfckpt.open(f"{server.url}/sliced") as checkpoint:
        assert_same(checkpoint["t"][1000:1500], TABLE[1000:1500])
    assert server.sent < TABLE.nbytes / 8 + 10_000


def test_small_tensors_share_requests_and_connections(server, root, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    tensors = {f"t{i}": TABLE[i] for i in range(2000)} | {f"s{i}": b"text" for i in range(50)}
    tfckpt.save(tensors, root / "many")
    loaded = tfckpt.load(f"{server.url}/many", threads=1)
    assert all(np.array_equal(loaded[name], values) for name, values in tensors.items())
    assert len(server.seen) <= 5
    assert len({client for *_, client in server.seen}) == 1


def test_a_forked_child_opens_its_own_connections(server):
    run_python(
        """
        import os, sys, tfckpt
        checkpoint = tfckpt.open(sys.argv[1], verify=False)
        child = os.fork()
        checkpoint["table"][3000]
        sys.exit(os.waitpid(child, 0)[1] if child else 0)
        """,
        f"{server.url}/bucket/v2",
        env=server.environment,
    )
    assert len({client for *_, client in server.seen}) == 2


def stall(request):
    threading.Event().wait(4)
    request.close_connection = True
    return True


def hang_up(request):
    request.close_connection = True
    return True


FAULTS = {
    "HTTP 503": lambda request: request.answer(503),
    "HTTP 429": lambda request: request.answer(429),
    "partial": lambda request: request.serve(cut=True),
    "returned nothing": hang_up,
    "timed out": stall,
}


@pytest.mark.parametrize("cause", FAULTS)
def test_passing_faults_are_retried(server, tmp_path, cause):
    server.misbehave = lambda request: len(server.seen) in (1, 4) and FAULTS[cause](request)
    env = server.environment | {"TFCKPT_HTTP_TIMEOUT": 1}
    assert_converts(f"{server.url}/bucket/v2", tmp_path, env)


@pytest.mark.parametrize("cause", ["HTTP 503", "timed out"])
def test_lasting_faults_end_the_job(server, cause):
    server.misbehave = FAULTS[cause]
    env = server.environment | {"TFCKPT_HTTP_TIMEOUT": 1}
    assert cause in cli("ls", f"{server.url}/bucket/v2", status=2, env=env, timeout=30).stderr
    assert len(server.seen) <= 6


def later(change):
    """Misbehaves once the file has been opened."""
    return lambda request: not request.headers["Range"].startswith("bytes=0-") and change(request)


@pytest.mark.parametrize(
    ("cause", "misbehave"),
    [
        ("ignores range", lambda request: request.answer(200, b"\0" * 100_000)),
        ("HTML page", lambda request: request.answer(200, b"<html>", Content_Type="text/html")),
        ("wrong range", later(lambda request: request.serve(shift=1))),
        ("changed", later(lambda request: request.serve(ETag='"2"'))),
        ("changed", later(lambda request: request.answer(404))),
        ("redirects more", lambda request: request.answer(302, Location=request.path)),
        ("not HTTPS", lambda request: request.answer(302, Location="file:///dev/null")),
    ],
)
def test_a_wrong_answer_is_never_taken_for_data(server, tmp_path, cause, misbehave):
    server.misbehave = misbehave
    url = f"{server.url}/bucket/{NAME}/v2.safetensors"
    assert (
        cause in cli("convert", url, "-o", tmp_path / "ck", status=2, env=server.environment).stderr
    )
    assert not list(tmp_path.iterdir())


def secret_urls(server):
    web = server.url.replace("//", "//user:HUSH-PASSWORD@")
    return ["s3://bucket/v2", "gs://bucket/v2", f"{web}/bucket/v2?token=HUSH-QUERY"]


def test_credentials_stay_with_their_own_server(server, root, tmp_path):
    with servers.Server(root) as other:
        server.misbehave = lambda request: request.answer(
            307, Location=other.url + request.path.split("?")[0]
        )
        for url in secret_urls(server):
            assert_converts(url, tmp_path, server.environment | SECRETS)
    assert all(headers["Authorization"] for _, headers, _ in server.seen)
    assert server.seen[0][1]["x-amz-security-token"] == "HUSH-SESSION"
    assert server.seen[-1][0].endswith("?token=HUSH-QUERY")
    assert not any(h["Authorization"] or "HUSH" in f"{path}{h}" for path, h, _ in other.seen)


def test_a_login_in_a_url_is_percent_decoded(server):
    cli("ls", server.url.replace("//", "//me%40lab:a%2Fb@") + "/bucket/v2", env=server.environment)
    assert base64.b64decode(server.seen[0][1]["Authorization"].split()[1]) == b"me@lab:a/b"


def test_a_refused_target_is_named_without_its_secrets(root):
    target = "http://user:HUSH@127.0.0.1:1/model.pt"
    assert "HUSH" not in cli("convert", root / "bucket/v2", "-o", target, status=2).stderr


def test_credentials_reach_no_message(server):
    env = server.environment | SECRETS
    assert "HUSH" not in cli("ls", secret_urls(server)[2], "--json", env=env).stdout
    server.misbehave = lambda request: request.answer(
        403, f"<Error><Code>AccessDenied</Code>{request.headers}</Error>".encode()
    )
    for url in secret_urls(server):
        message = cli("ls", url, status=2, env=env).stderr
        assert "denied access (HTTP 403 AccessDenied)" in message
        assert "HUSH" not in message + cli("convert", url, "-o", url, status=2, env=env).stderr


def test_a_bucket_in_another_region_is_followed_there(server):
    server.misbehave = lambda request: (
        "/eu-west-1/" not in request.headers["Authorization"]
        and request.answer(301, x_amz_bucket_region="eu-west-1")
    )
    cli("verify", "s3://bucket/v2", env=server.environment | SECRETS)
    assert sum("/us-east-1/" in headers["Authorization"] for _, headers, _ in server.seen) == 1


def test_a_url_in_a_state_file_is_not_fetched(server, tmp_path):
    (tmp_path / "checkpoint").write_text(f'model_checkpoint_path: "{server.url}/bucket/v2"\n')
    assert "give it as the path" in cli("ls", tmp_path, status=2, env=server.environment).stderr
    assert not server.seen


def test_ctrl_c_ends_a_stalled_download(server, tmp_path):
    stalled = threading.Event()
    server.misbehave = later(lambda request: stalled.set() or threading.Event().wait(60))
    argv = [COMMAND, "convert", f"{server.url}/bucket/v2", "-o", tmp_path / "ck"]
    with subprocess.Popen(argv, env=os.environ | {"no_proxy": "*"}) as process:
        assert stalled.wait(30)
        process.send_signal(signal.SIGINT)
        assert process.wait(10) != 0
    assert not list(tmp_path.iterdir())
