"""Reading from a real S3 server, which checks signatures. `make test-s3` installs SeaweedFS."""

import json
import time

import boto3
import botocore.config
import botocore.exceptions
import numpy as np
import pytest

import servers
import tfckpt
from support import cli, cli_json

KEY, SECRET = "tfckpt-test", "not/a+real/secret"
FOLDER = "rün 1/a+b=c&d"
TENSORS = {"w": np.random.default_rng(0).random((3000, 1000), np.float32), "step": np.int64(3)}


def upload(client, folder):
    for path in folder.rglob("*"):
        if path.is_file():
            key = f"{FOLDER}/{path.relative_to(folder)}"
            client.put_object(Bucket="models", Key=key, Body=path.read_bytes())


def create_bucket(client):
    """The port answers a little before the store behind it does."""
    for _ in range(120):
        try:
            client.create_bucket(Bucket="models")
        except botocore.exceptions.ClientError:
            time.sleep(0.5)
        else:
            return


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """The environment in which the command reaches the server."""
    scratch = tmp_path_factory.mktemp("seaweedfs")
    identity = {"accessKey": KEY, "secretKey": SECRET}
    (scratch / "s3.json").write_text(
        json.dumps(
            {"identities": [{"name": "test", "credentials": [identity], "actions": ["Admin"]}]}
        )
    )
    ports = {
        f"{part}.port{kind}": servers.free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    argv = [
        *("weed", "server", "-s3", f"-dir={scratch}", f"-s3.config={scratch}/s3.json"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=20", "-volume.minFreeSpace=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with servers.running(argv, ports["s3.port"], scratch / "log"):
        client = boto3.client(
            "s3",
            endpoint_url=endpoint,
            region_name="us-east-1",
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            config=botocore.config.Config(proxies={}, request_checksum_calculation="when_required"),
        )
        create_bucket(client)
        files = tmp_path_factory.mktemp("files")
        tfckpt.save(TENSORS, files / "séries/ck-20")
        tfckpt.save({"step": np.int64(1)}, files / "séries/ck-3")
        tfckpt.save(TENSORS, files / "model (1).safetensors")
        # These sort first, and fill more than the first page of the listing.
        for i in range(1005):
            (files / f"séries/ck-1.{i}.meta").touch()
        upload(client, files)
        credentials = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        yield servers.CLEAN_ENVIRONMENT | credentials | {"AWS_ENDPOINT_URL": endpoint}


@pytest.mark.parametrize("path", ["séries/ck-20", "séries", "model (1).safetensors"])
def test_signed_reads(s3, tmp_path, path):
    cli("convert", f"s3://models/{FOLDER}/{path}", "-o", tmp_path / "ck", env=s3)
    loaded = tfckpt.load(tmp_path / "ck")
    assert all(np.array_equal(loaded[name], values) for name, values in TENSORS.items())


def test_a_region_is_part_of_the_signature(s3):
    listed = cli_json(
        "ls", f"s3://models/{FOLDER}/séries/ck-3", env=s3 | {"AWS_REGION": "eu-west-1"}
    )
    assert [tensor["name"] for tensor in listed["tensors"]] == ["step"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "anonymous"),
        ({"AWS_SECRET_ACCESS_KEY": None}, "set both"),
    ],
)
def test_bad_credentials_are_named(s3, change, cause):
    assert (
        cause in cli("ls", f"s3://models/{FOLDER}/séries/ck-20", status=2, env=s3 | change).stderr
    )


def test_an_absent_checkpoint_lists_those_that_are_there(s3):
    assert "'ck-20'" in cli("ls", f"s3://models/{FOLDER}/séries/ck-4", status=2, env=s3).stderr
