"""Runs the manual's commands and examples, and follows its links."""

import re
import shlex
from pathlib import Path

import pytest

from graphrec.cli import main

REPOSITORY = Path(__file__).parent.parent
PAGES = [path for pattern in ("*.md", "d*/*.md") for path in sorted(REPOSITORY.glob(pattern))]


def blocks(page):
    return re.findall(
        r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("datasets", "examples"):
        Path(name).symlink_to(REPOSITORY / name)
    namespace = {"__name__": "page"}
    for language, code in blocks(page):
        if language == "python":
            exec(code, namespace)
            continue
        for line in code.splitlines():
            command, _, target = line.removeprefix("./run ").partition(" > ")
            program, *arguments = shlex.split(command, comments=True)
            if program != "pytest":
                capsys.readouterr()
                assert (program, main(arguments)) == ("graphrec", 0), line
                if target:
                    Path(target).write_text(capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
