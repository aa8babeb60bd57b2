"""`cmake --install` gives a library that other projects can use, away from the checkout."""

import re
import shlex
import shutil

import numpy as np
import pytest

from support import COMMAND, ROOT, run

EMBEDDING = "model/embedding/.ATTRIBUTES/VARIABLE_VALUE"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that was moved afterwards, so no path in it can be absolute."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", COMMAND.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libtfckpt.a")).parent


@pytest.fixture(scope="module")
def examples(prefix, tmp_path_factory):
    folder = shutil.copytree(ROOT / "examples", tmp_path_factory.mktemp("user") / "examples")
    run("cmake", "-S", folder, "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)
    return folder


def pkg_config(libraries, *flags):
    environment = {"PKG_CONFIG_PATH": libraries / "pkgconfig"}
    return shlex.split(run("pkg-config", *flags, "tfckpt", env=environment).stdout)


def symbols(library, *flags):
    listing = run("nm", "--extern-only", "--defined-only", *flags, library).stdout
    return set(re.findall(r"(?m)^\w+ \w (\S+)$", listing))


def test_the_command_comes_with_its_manual(prefix, libraries):
    (version,) = pkg_config(libraries, "--modversion")
    assert version in run(prefix / "bin/tfckpt", "--version").stdout
    assert "convert" in (prefix / "share/man/man1/tfckpt.1").read_text()
    assert "complete" in (prefix / "share/bash-completion/completions/tfckpt").read_text()


def test_the_shared_library_exports_what_the_headers_declare(prefix, libraries):
    headers = "".join(header.read_text() for header in prefix.glob("include/**/*.h"))
    declared = set(re.findall(r"(?m)^TFCKPT_API [^(;]*\b(tfckpt_\w+)\(", headers))
    assert "tfckpt_open" in declared
    assert symbols(libraries / "libtfckpt.so", "--dynamic") == declared


def test_the_static_library_keeps_to_its_prefix(libraries):
    names = symbols(libraries / "libtfckpt.a")
    assert "tfckpt_open" in names
    assert not {name for name in names if not name.startswith("tfckpt_")}


@pytest.mark.parametrize("compiler", ["cc -xc -std=c11", "c++ -xc++ -std=c++11"])
def test_the_header_suits_c_and_cpp(compiler, libraries, tmp_path):
    program = "#include <tfckpt.h>\n#include <stdio.h>\nint main(void) { puts(tfckpt_version()); }"
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-o", tmp_path / "program"]
    run(*compiler.split(), "-", *flags, *pkg_config(libraries, "--cflags", "--libs"), input=program)
    printed = run(tmp_path / "program", env={"LD_LIBRARY_PATH": libraries}).stdout
    assert printed.split() == pkg_config(libraries, "--modversion")


def test_pkg_config_names_all_that_the_static_library_needs(libraries, tmp_path):
    whole = ["-Wl,--whole-archive", libraries / "libtfckpt.a", "-Wl,--no-whole-archive"]
    flags = pkg_config(libraries, "--cflags", "--libs", "--static")
    flags.remove("-ltfckpt")
    run("cc", ROOT / "examples/write_partitioned.c", *whole, *flags, "-o", tmp_path / "program")
    run(tmp_path / "program", tmp_path / "model")
    assert (tmp_path / "model.index").exists()


def test_the_example_reads_a_slice(examples, tf):
    printed = run(examples / "read_slice", "training", EMBEDDING, "[10:13, :4]", cwd=examples)
    expected = tf.train.load_variable(str(examples / "training"), EMBEDDING)[10:13, :4]
    np.testing.assert_array_equal(np.loadtxt(printed.stdout.splitlines(), np.float32), expected)


def test_the_example_writes_what_tensorflow_restores(examples, tf, tmp_path):
    run(examples / "write_partitioned", tmp_path / "model")
    table = tf.train.load_variable(str(tmp_path / "model"), "embedding")
    np.testing.assert_array_equal(table, np.arange(16000, dtype=np.float32).reshape(1000, 16))
