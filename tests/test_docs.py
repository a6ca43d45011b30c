"""The manual's examples run, its links lead somewhere, and its config files load."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from streammahal.cli.options import load
from streammahal.runs.config import GROUPS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    # What the pages take a reader to have.
    X, y = np.random.default_rng(0).normal(size=(300, 2)), np.arange(300) % 50 == 49
    pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "fault": y}).write_csv("pump1.csv")
    names = {"X": X, "y": y}
    for example in examples(page):
        exec(example, names)


def test_the_tutorials_file_commands_give_the_incidents_that_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs/tutorial.md").read_text()
    runpy.run_path(str(ROOT / re.search(r"^python (examples/\S+)", text, re.MULTILINE)[1]))
    Path("servers.toml").write_text(re.search(r"```toml\n(.*?)```", text, re.DOTALL)[1])
    steps = re.findall(
        r"^streammahal ((?:detect|inspect) .*)\n(?:```\n\n```text\n([^`]*))?", text, re.MULTILINE
    )
    assert sum(bool(shown) for _, shown in steps) == 2
    for line, shown in steps:
        command = [sys.executable, "-m", "streammahal", *shlex.split(line)]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        if shown:
            printed = {
                (str(each["start"]), each["key"]) for each in map(json.loads, done.stdout.splitlines())
            }
            assert printed >= set(re.findall(r"^(\d+) .* (web-\d):", shown, re.MULTILINE)) != set()
            assert re.search(r", \d+ incidents,", shown)[0] in done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text().split("## Manual")[1]
    assert set(re.findall(r"\(docs/(.*?)\)", table)) == {page.name for page in ROOT.glob("docs/*.md")}


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.toml")), ids=lambda config: config.name)
def test_configs_load_and_set_something(config):
    assert any(load(group, {"config": config}) != load(group, {}) for group in GROUPS)
