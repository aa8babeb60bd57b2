"""Fixtures and settings for every Python test."""

import os
import signal

import hypothesis
import pytest

import support

# Child processes inherit these, and may run in another folder.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ["PYTHONPATH"] = os.pathsep.join(
    os.path.abspath(entry)
    for entry in [*os.environ.get("PYTHONPATH", "").split(os.pathsep), os.path.dirname(__file__)]
    if entry
)

# Under nohup or `&` these are ignored, and so they would be in the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

hypothesis.settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[
        hypothesis.HealthCheck.too_slow,
        hypothesis.HealthCheck.function_scoped_fixture,
    ],
)
hypothesis.settings.load_profile("repeatable")


def pytest_collection_modifyitems(items):
    """Without a corpus, the tests that need one do not exist."""
    if support.CORPUS is None:
        items[:] = [
            item
            for item in items
            if "corpus" not in item.fixturenames and not item.get_closest_marker("corpus")
        ]


@pytest.fixture(scope="session")
def corpus():
    """The folder of checkpoints published by others."""
    return support.CORPUS


@pytest.fixture(scope="session")
def tf():
    return support.tensorflow()
