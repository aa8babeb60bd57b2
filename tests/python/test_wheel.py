"""pip installs the module and the command, and they work away from the checkout."""

import os
import re
import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from support import COMMAND, ROOT, run

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]
TOOLS = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": None}
NOT_SOURCE = shutil.ignore_patterns(".*", "build", "dist", "__pycache__")


def install(folder, *arguments):
    """Makes an environment that holds NumPy, ml_dtypes and the given package, and nothing else."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    packages = Path(sysconfig.get_path("platlib", "venv", {"platbase": folder}))
    for module in (np, ml_dtypes):
        for part in Path(module.__file__).parents[1].glob(f"{module.__name__}*"):
            (packages / part.name).symlink_to(part)
    run(*PIP, "--python", folder / "bin/python", "install", *arguments, env=TOOLS)
    return folder / "bin"


def check_installation(programs, folder, tf):
    shutil.copytree(ROOT / "examples", folder)
    options = {"cwd": folder, "env": {"PYTHONPATH": None}}
    assert "model/embedding" in run(programs / "tfckpt", "ls", "training", **options).stdout
    run(programs / "python", "export.py", "training", "model.safetensors", **options)
    exported = safetensors.numpy.load_file(folder / "model.safetensors")
    assert set(exported) == {"embedding", "dense.weight", "dense.bias"}
    key = "model/dense/kernel/.ATTRIBUTES/VARIABLE_VALUE"
    kernel = tf.train.load_variable(str(folder / "training"), key)
    np.testing.assert_array_equal(exported["dense.weight"], kernel.T)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(ROOT / "scripts/build-wheel", COMMAND.parent / "wheel", folder, env=TOOLS, timeout=1200)
    (built,) = folder.iterdir()
    return built


def test_the_wheel_needs_only_numpy_and_ml_dtypes(wheel):
    assert re.fullmatch(r"tfckpt-[\d.]+-cp311-abi3-manylinux.*\.whl", wheel.name)
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("/METADATA")))
    assert re.findall(rb"(?m)^Requires-Dist: (\w+)", metadata) == [b"numpy", b"ml_dtypes"]
    assert "tfckpt/py.typed" in names
    assert any(name.startswith("tfckpt.libs/libisal") for name in names)


def test_the_wheel_works(wheel, tmp_path, tf):
    check_installation(install(tmp_path / "venv", *OFFLINE, wheel), tmp_path / "work", tf)


def test_pip_installs_from_git(tmp_path, tf):
    repository = shutil.copytree(ROOT, tmp_path / "repository", ignore=NOT_SOURCE)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Sources"]):
        run("git", *identity, *step, cwd=repository)
    # Built here, where the build tools are, and unoptimized, which is quicker.
    unoptimized = ["--config-settings=cmake.define.CMAKE_C_FLAGS_RELEASE=-O0"]
    source = f"git+file://{repository}"
    run(*PIP, "wheel", *OFFLINE, *unoptimized, source, cwd=tmp_path, env=TOOLS, timeout=1200)
    programs = install(tmp_path / "venv", *OFFLINE, *tmp_path.glob("*.whl"))
    assert (programs / "tfckpt").read_bytes().startswith(b"\x7fELF")
    check_installation(programs, tmp_path / "work", tf)


def test_missing_libraries_are_named_with_their_packages(tmp_path):
    nowhere = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY"]
    complaint = run("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", *nowhere, status=1).stderr
    named = re.search(r"apt-get install (.*)", complaint)[1].split()
    assert "libisal-dev" in named
    assert set(named) <= set((ROOT / "scripts/packages.txt").read_text().split())
