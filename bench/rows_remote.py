"""Reading from a server on loopback, beside curl fetching the same files."""

import atexit
import contextlib
import os
import sys
import tempfile
from pathlib import Path

import inputs
import ours
from disk import DATA, OUT, ROOT
from harness import MB, Race, row
from sides import EXPORT, Process, command

sys.path.append(str(ROOT / "tests" / "python"))
import servers

ROUND_TRIP = 0.02
RUNNING = contextlib.ExitStack()
atexit.register(RUNNING.close)
os.environ["no_proxy"] = "*"


def nginx():
    scratch = Path(RUNNING.enter_context(tempfile.TemporaryDirectory()))
    return RUNNING.enter_context(servers.nginx(DATA, scratch))[0]


def slow_server():
    return RUNNING.enter_context(servers.Server(DATA, delay=ROUND_TRIP)).url


def url_of(server, path):
    return f"{server}/{Path(path).relative_to(DATA)}"


def curl(server, *files, into=os.devnull):
    ranges = [part for file in files for part in ("-r", "0-", "-o", into, url_of(server, file))]
    return Process("curl", "-sf", *ranges, durable=into != os.devnull)


@row("U1", "Load the model from nginx; curl only discards it")
def load_from_nginx():
    server, path = nginx(), inputs.model()
    sides = ours.loads(url_of(server, path))
    return Race(sides, {"curl": curl(server, inputs.data_file(path))}, target=0.8)


@row("U2", "Convert the model from nginx; curl only saves it")
def convert_from_nginx():
    server, path = nginx(), inputs.model()
    sides = {"command": command("convert", url_of(server, path), "-o", EXPORT)}
    peers = {"curl": curl(server, inputs.data_file(path), into=OUT / "model")}
    return Race(sides, peers, target=0.8, max_memory=64 * MB)


@row("U3", "List the model, with 20 ms added to each request")
def list_slowly():
    server, path = slow_server(), inputs.model()
    sides = {"command": command("ls", url_of(server, path))}
    return Race(sides, {"curl": curl(server, f"{path}.index")}, 0.8, max_seconds=3 * ROUND_TRIP)


@row("U4", "Load 2,000 small tensors, with 20 ms added to each request")
def load_small_slowly():
    server, path = slow_server(), inputs.small_tensors(2000)
    sides = ours.loads(url_of(server, path))
    peers = {"curl": curl(server, f"{path}.index", inputs.data_file(path))}
    return Race(sides, peers, target=0.5, max_seconds=20 * ROUND_TRIP)
