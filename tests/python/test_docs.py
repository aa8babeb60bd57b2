"""The manual is true: its code runs, its output is real, and its links lead somewhere."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from support import COMMAND, ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^( *)```([^\n]*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
RUN = {"sh", "python", "c", "text output"}
NOT_RUN = {"text", "console", "cmake", "json"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    text = page.read_text()
    return [
        {
            "line": text.count("\n", 0, match.start()) + 1,
            "kind": match[2].strip(),
            "code": re.sub(f"(?m)^{match[1]}", "", match[3]),
        }
        for match in FENCE.finditer(text)
    ]


def run_page(page, folder, **options):
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copytree(ROOT / "examples" / "training", folder / "training")
    programs = [COMMAND.parent, Path(sys.executable).parent, os.environ["PATH"]]
    environment = {
        "PATH": os.pathsep.join(map(str, programs)),
        "CPATH": ROOT / "include",
        "LIBRARY_PATH": COMMAND.parent,
        "LD_LIBRARY_PATH": COMMAND.parent,
    }
    runnable = json.dumps([block for block in blocks(page) if block["kind"] in RUN])
    runner = Path(__file__).with_name("page_runner.py")
    return run(sys.executable, runner, page, input=runnable, cwd=folder, env=environment, **options)


@each_page
def test_code_runs(page, tmp_path):
    assert {block["kind"] for block in blocks(page)} <= RUN | NOT_RUN
    run_page(page, tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "```sh\nfalse\ntrue\n```",
        "```python\nraise ValueError\n```",
        "```c\nint main(void) { return 1; }\n```",
        "```sh\necho one\n```\n```text output\ntwo\n```",
    ],
)
def test_a_wrong_page_fails(text, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(text)
    assert "page.md:" in run_page(page, tmp_path, status=1).stderr


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name} links to {path}"
        assert not anchor or anchor in anchors(target), f"{page.name} links to {path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert not [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme]


def test_make_has_every_target_that_the_manual_names():
    named = {
        target
        for page in PAGES
        for target in re.findall(r"(?m)(?:^|`)make ([a-z][\w-]*)(?=`|$| +[#A-Z])", page.read_text())
    }
    assert {"demo", "test"} <= named
    assert named <= set(re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text()))
