"""Statistics against NumPy, and the page in a real browser."""

import html
import json
import re

import ml_dtypes
import numpy as np
import pytest

import tfckpt
from cli_support import on_terminal
from support import COMMAND, cli, cli_json, run

RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.normal(size=300_007)


def spoiled(values):
    values = values.copy()
    values[[5, 70_000]], values[[6, 7, -1]] = np.nan, [np.inf, -np.inf, np.inf]
    return values


CASES = {
    **{
        dtype: NORMAL.astype(dtype)
        for dtype in ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float4_e2m1fn"]
    },
    **{
        dtype: RANDOM.integers(-8 * ("u" not in dtype), 8, 70_001).astype(dtype)
        for dtype in ["int4", "uint4", "int8", "uint16", "int32", "int64"]
    },
    "bool": NORMAL > 1,
    "complex": (NORMAL + 1j * NORMAL[::-1]).astype(np.complex64),
    "spoiled32": spoiled(NORMAL.astype(np.float32)),
    "spoiled64": spoiled(NORMAL),
    "large mean": (NORMAL + 1e6).astype(np.float32),
    "large mean 64": NORMAL - 1e9,
    "growing": (np.abs(NORMAL) * np.logspace(-30, 30, len(NORMAL))).astype(np.float32),
    "sparse": np.where(NORMAL > 3, NORMAL, 0).astype(np.float32),
    "subnormal": (NORMAL * 1e-42).astype(np.float32),
    "just below zero": np.tile(np.array([-1e-45, -3e38], np.float32), 500),
    "constant": np.full(100_000, 0.1, np.float32),
    "scalar": np.float32(-2.5),
    "few": NORMAL[:40].astype(np.float32),
}


@pytest.mark.parametrize("case", CASES)
def test_figures_equal_numpy(case):
    values = np.asarray(CASES[case])
    wide = np.abs(values.astype(complex)) if case == "complex" else values.astype(float).ravel()
    finite = wide[np.isfinite(wide)]
    stats = tfckpt.stats({"x": values})["x"]
    assert (stats.count, stats.zeros) == (values.size, (wide == 0).sum())
    assert (stats.nan, stats.inf) == (np.isnan(wide).sum(), np.isinf(wide).sum())
    assert (stats.min, stats.max) == pytest.approx((finite.min(), finite.max()), 1e-15, 0)
    assert stats.mean == pytest.approx(finite.mean(), 1e-14, 1e-12 * finite.std())
    assert stats.std == pytest.approx(finite.std(), 1e-7 if "mean 64" in case else 1e-11, 0)
    counts = stats.histogram.counts
    assert list(counts) == np.histogram(finite, stats.histogram.edges)[0].tolist()
    assert counts[0] and counts[-1] and len(counts) <= 64
    if values.dtype.kind == "f" and values.size > 2000 and stats.min < stats.max:
        assert len(counts) > 32


@pytest.mark.parametrize("scale", [1e-300, 3e307])
def test_extreme_doubles_neither_overflow_nor_vanish(scale):
    stats = tfckpt.stats({"x": NORMAL * scale})["x"]
    assert stats.std / scale == pytest.approx(NORMAL.std(), 1e-12)
    assert stats.mean / scale == pytest.approx(NORMAL.mean(), 1e-9)


def test_wide_integers_strings_and_nothing(tmp_path):
    tensors = {
        "signed": np.array([2**63 - 1, -(2**63) + 1]),
        "unsigned": np.array([2**64 - 1, 3], np.uint64),
        "words": np.array([b"", b"abc", b"a\0"], object),
        "empty": np.zeros((0, 3), np.float32),
        "nan": np.full(300, np.nan, ml_dtypes.bfloat16),
    }
    tfckpt.save(tensors, tmp_path / "model")
    printed = {row["name"]: row for row in cli_json("stats", tmp_path / "model")["tensors"]}
    returned = tfckpt.stats(tmp_path / "model")
    for name, expected in {
        "signed": (-(2**63) + 1, 2**63 - 1, 0, 0),
        "unsigned": (3, 2**64 - 1, 0, 0),
        "words": (0, 3, 1, 0),
        "empty": (None, None, 0, 0),
        "nan": (None, None, 0, 300),
    }.items():
        keys = ("min", "max", "zeros", "nan")
        assert tuple(printed[name][key] for key in keys) == expected
        assert tuple(getattr(returned[name], key) for key in keys) == expected


def test_threads_change_nothing(tmp_path):
    tfckpt.save({"x": np.tile(CASES["growing"], 12), "y": NORMAL}, tmp_path / "model")
    one, *others = (tfckpt.stats(tmp_path / "model", threads=n) for n in (1, 2, 7))
    assert all(other == one for other in others)


def test_holes_are_left_out(tmp_path):
    with tfckpt.Writer(tmp_path / "model") as writer:
        writer.add_slice("x", (6,), "0,2", np.array([1.0, 2.0]))
        writer.add_slice("x", (6,), "5,1", np.array([6.0]))
    stats = tfckpt.stats(tmp_path / "model")["x"]
    assert (stats.count, stats.zeros) == (3, 0)
    assert stats.mean == pytest.approx(3)


def test_damage_is_an_error(tmp_path):
    tfckpt.save({"x": NORMAL}, tmp_path / "model")
    with open(tmp_path / "model.data-00000-of-00001", "r+b") as data:
        data.write(b"oops")
    result = cli("stats", tmp_path / "model", status=2)
    assert "checksum" in result.stderr and not result.stdout


def test_terminal_has_histograms_and_names_what_is_bad(tmp_path):
    tfckpt.save({"good": NORMAL, "bad\x1b[2J": spoiled(NORMAL)}, tmp_path / "model")
    shown = on_terminal(COMMAND, "stats", tmp_path / "model", columns=120).decode()
    assert re.search("good.*▁.*█.*▁", shown)
    assert "2 NaN and 3 Inf" in shown and "\x1b[2J" not in shown
    assert "█" not in cli("stats", tmp_path / "model").stdout


PROBE = """<script>
const names = () => [...document.querySelectorAll('tbody tr:not([hidden])')]
  .map(row => row.cells[0].textContent);
const seen = {scripts: document.scripts.length, images: document.images.length, first: names()};
const max = [...document.querySelectorAll('button')].find(button => button.textContent == 'max');
max.click(); seen.descending = names();
max.click(); seen.ascending = names();
const filter = document.querySelector('input');
filter.value = 'SCRIPT'; filter.dispatchEvent(new Event('input')); seen.filtered = names();
document.body.textContent = JSON.stringify(seen);
</script>"""


@pytest.mark.browser
def test_page_in_a_browser(tmp_path):
    script, image, odd = "<script>", '"><img src=x>&amp;', "z\x00\udcff"
    tensors = {script: NORMAL * 1e-5, image: NORMAL, odd: NORMAL * 10, "none": np.zeros(0)}
    tfckpt.save(tensors, tmp_path / "<b>model")
    page = tmp_path / "page.html"
    cli("stats", tmp_path / "<b>model", "--html", page)
    assert "exists" in cli("stats", tmp_path / "<b>model", "--html", page, status=2).stderr
    text = page.read_text()
    assert "<b>" not in text and "http" not in text.replace("http-equiv", "")
    tfckpt.stats(tmp_path / "<b>model", html=page, overwrite=True)
    assert page.read_text() == text

    page.write_text(text + PROBE)
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    browser = ["chromium", "--headless", "--no-sandbox", *offline]
    dom = run(*browser, f"--user-data-dir={tmp_path}/profile", "--dump-dom", page.as_uri()).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    spelled = "z\\x00\\xff"
    assert seen == {
        "scripts": 2,
        "images": 0,
        "first": [image, script, "none", spelled],
        "descending": [spelled, image, script, "none"],
        "ascending": [script, image, spelled, "none"],
        "filtered": [script],
    }


def test_a_page_replaces_nothing_but_a_page(tmp_path):
    model = tmp_path / "model.safetensors"
    tfckpt.save({"w": NORMAL}, model)
    assert "not a web page" in cli("stats", model, "--html", model, "--force", status=2).stderr
    np.testing.assert_array_equal(tfckpt.load(model)["w"], NORMAL)
