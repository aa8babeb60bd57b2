"""docs/limits.md says what the source says."""

import re

import pytest

from support import ROOT

PAGE = (ROOT / "docs/limits.md").read_text()
ROWS = re.findall(r"\| ([\d,]+)( [KMG]iB)?[^|]*\| \[`(\w+)`\]\(\.\./(.+)\) \|", PAGE)
UNITS = {"KIB": 1 << 10, "MIB": 1 << 20, "GIB": 1 << 30}


def value_in(path, name):
    definition = re.search(
        rf"(?:#define {name} |\b{name} = )([^,}}/\n]+)", (ROOT / path).read_text()
    )
    names = {f"TFCKPT_{unit}": size for unit, size in UNITS.items()} | {"INT32_MAX": (1 << 31) - 1}
    return eval(definition[1].replace("(uint64_t)", ""), names)


@pytest.mark.parametrize(("figure", "unit", "name", "path"), ROWS)
def test_each_figure_is_that_of_its_constant(figure, unit, name, path):
    assert int(figure.replace(",", "")) * UNITS.get(unit.strip().upper(), 1) == value_in(path, name)


def test_each_constant_behind_a_limit_error_is_listed():
    assert len(ROWS) == PAGE.count("| [`")
    enforced = {
        name
        for path in (ROOT / "src").rglob("*.c")
        for statement in re.findall(r"if \(.*\n.*TFCKPT_LIMIT,[^;]*", path.read_text())
        for name in re.findall(r"\b(?:TFCKPT_\w*)?(?:MAX|MOST)(?:_\w+)?\b(?!\()", statement)
    }
    assert "MAX_NAME" in enforced
    assert enforced <= {name for _, _, name, _ in ROWS}
