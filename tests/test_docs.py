"""The manual's examples run, its links lead somewhere, and its config files load."""

import re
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.toml")), ids=lambda config: config.name)
def test_configs_load_and_set_something(config):
    assert any(load(group, {"config": config}) != load(group, {}) for group in GROUPS)
