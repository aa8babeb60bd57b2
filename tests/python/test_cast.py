"""Casts against NumPy and ml_dtypes, bit for bit. test_cast.c holds the portable path to these."""

import itertools
import logging
import re

import ml_dtypes
import numpy as np
import pytest

import tfckpt

SMALL = [
    "float16",
    "bfloat16",
    "float8_e5m2",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e4m3b11fnuz",
    "float8_e5m2fnuz",
    "float4_e2m1fn",
]
FLOATS = ["float64", "float32", *SMALL]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (2, 4, 8, 16, 32, 64)]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def bits(array):
    return array.view(f"u{array.itemsize}")


def every_value(dtype):
    codes = np.arange(2 ** ml_dtypes.finfo(dtype).bits)
    return codes.astype(f"u{np.dtype(dtype).itemsize}").view(dtype)


def ladder(dtype):
    """The finite magnitudes of a small float, in the order of their codes."""
    values = every_value(dtype).astype(np.float64)
    half = values[: len(values) // 2]
    return half[np.isfinite(half)]


def hard_cases(source, target):
    """Each value of the target, each tie between two, their neighbours, and random bits."""
    if source in SMALL:
        return every_value(source)
    random = np.frombuffer(np.random.default_rng(0).bytes(160_024), source)
    if target in SMALL:
        steps = ladder(target)
        steps = np.append(steps, 2 * steps[-1] - steps[-2])
        marks = np.concatenate([steps, (steps[1:] + steps[:-1]) / 2])
    else:
        steps = np.abs(random.view(np.float32))
        marks = (steps.astype(np.float64) + np.nextafter(steps, np.float32(np.inf))) / 2
    marks = np.append(marks, [np.inf, np.nan]).astype(source)
    near = np.concatenate([marks, np.nextafter(marks, np.inf), np.nextafter(marks, -np.inf)])
    return np.concatenate([near, -near, random])


def round_exactly(values, target):
    """Doubles as doubles that a small float holds, or that overflow it. No step here rounds."""
    steps = ladder(target)
    steps = np.append(steps, 2 * steps[-1] - steps[-2])
    size = np.abs(values)
    above = np.searchsorted(steps, size).clip(1, len(steps) - 1)
    tie = (steps[above - 1] + steps[above]) / 2
    nearest = steps[np.where((size > tie) | ((size == tie) & (above % 2 == 0)), above, above - 1)]
    return np.where(np.isfinite(values), np.copysign(nearest, values), values)


@pytest.fixture
def cast(tmp_path):
    def through_a_file(array, dtype, **options):
        tfckpt.convert({"x": array}, tmp_path / "out", cast={"x": dtype}, overwrite=True, **options)
        return tfckpt.load(tmp_path / "out")["x"]

    return through_a_file


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(FLOATS, 2)))
def test_floats(cast, source, target):
    values = hard_cases(source, target)
    wide = values.astype(np.float64)
    rounded = round_exactly(wide, target) if target in SMALL else wide.astype(target)
    if source == "float64" and target not in ("float32", "float16"):
        expected = rounded.astype(target)
    else:
        expected = (values.astype(np.float32) if source in SMALL else values).astype(target)
    largest = float(ml_dtypes.finfo(target).max)
    has_infinity = np.isinf(np.array(np.inf).astype(target).astype(np.float64))
    overflows = (np.abs(rounded) > largest) & ~(np.isinf(wide) & has_infinity)
    expected[overflows] = np.copysign(largest, wide[overflows]).astype(target)

    actual = cast(values, target, saturate=True)
    nan = np.isnan(wide)
    np.testing.assert_array_equal(bits(actual)[~nan], bits(expected)[~nan])
    assert target == "float4_e2m1fn" or np.isnan(actual[nan].astype(np.float64)).all()

    cast(values[~overflows & ~nan], target)
    if overflows.any():
        with pytest.raises(tfckpt.Error, match="saturate"):
            cast(values[overflows][np.abs(wide[overflows]).argmin()], target)


@pytest.mark.parametrize("target", ["float32", "float16", "bfloat16", "float8_e4m3fn"])
def test_values_that_become_zero_are_counted(cast, caplog, target):
    values = np.tile([0.0, -0.0, 1e-60, -1e-60, 1.0, 1e-300], 111)
    with caplog.at_level(logging.INFO, "tfckpt"):
        cast(values, target)
    assert re.search(r"\b333\b.*zero", caplog.text)


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(INTEGERS, 2)))
def test_integers_clamp(cast, source, target):
    given, taken = ml_dtypes.iinfo(source), ml_dtypes.iinfo(target)
    edges = [int(edge) for edge in (given.min, given.max, taken.min, taken.max, 0)]
    values = [e + d for e in edges for d in (-1, 0, 1) if int(given.min) <= e + d <= int(given.max)]
    array = np.array(values, np.uint64 if source == "uint64" else np.int64).astype(source)
    clamped = [min(max(value, int(taken.min)), int(taken.max)) for value in values]
    assert cast(array, target, saturate=True).tolist() == clamped
    if clamped != values:
        with pytest.raises(tfckpt.Error, match="saturate"):
            cast(array, target)


@pytest.mark.parametrize("source", ["int64", "uint64"])
@pytest.mark.parametrize(("target", "digits"), [("float64", 53), ("float32", 24), ("bfloat16", 8)])
def test_large_integers_round_once(cast, source, target, digits):
    def nearest(value):
        unit = 1 << max(abs(value).bit_length() - digits, 0)
        low, rest = divmod(value, unit)
        return (low + (2 * rest > unit or (2 * rest == unit and low % 2))) * unit

    tops = range(digits, 64 if source == "uint64" else 63)
    values = [
        2**t + odd * 2 ** (t - digits) + d for t in tops for odd in (1, 3) for d in (-1, 0, 1)
    ]
    values += [-value for value in values] if source == "int64" else [2**64 - 1]
    actual = cast(np.array(values, source), target).astype(np.float64)
    assert [int(value) for value in actual] == [nearest(value) for value in values]


def test_floats_to_integers_and_bools(cast):
    values = np.array([0.5, 1.5, 2.5, -0.5, -1.5, 127.49, -128.5], np.float32)
    assert cast(values, "int8").tolist() == [0, 2, 2, 0, -2, 127, -128]
    beyond = np.array([2.0**63, -(2.0**63), -np.inf, np.nan])
    assert cast(beyond, "int64", saturate=True).tolist() == [2**63 - 1, -(2**63), -(2**63), 0]
    assert cast(beyond, "uint64", saturate=True).tolist() == [2**63, 0, 0, 0]
    assert cast(np.array([0, -0.0, 1e-300, np.nan]), "bool").tolist() == [False, False, True, True]
    assert cast(np.array([True, False]), "float16").tolist() == [1, 0]
    for value in (127.5, np.nan):
        with pytest.raises(tfckpt.Error, match="saturate"):
            cast(np.array([value]), "int8")


def test_a_pattern_that_fails_on_a_float_casts_nothing_else(tmp_path):
    tensors = {"a" * 40 + "b": np.float32(1), "step": np.int64(1)}
    with pytest.raises(tfckpt.InvalidArgumentError, match="match limit"):
        tfckpt.convert(tensors, tmp_path / "out", cast={"^(a|aa)+$|step|b$": "float64"})
