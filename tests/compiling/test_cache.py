"""The cache of compiled code, on a small package whose source the tests change."""

import errno
import importlib
import logging
import sys
from pathlib import Path

import pytest
from numba.core import config

from streammahal.compiling import cache

KERNEL = """
from streammahal.compiling.jit import kernel
from toy.steps.scale import scaled

@kernel
def run(x):
    return scaled(x)
"""
STEP = """
from streammahal.compiling.jit import step

@step
def scaled(x):
    return x * {factor}
"""


class Toy:
    def __init__(self, root):
        self.root = root
        for folder in ("kernels", "steps"):
            (root / "toy" / folder).mkdir(parents=True)
        (root / "toy/kernels/run.py").write_text(KERNEL)
        self.multiply_by(2)

    def multiply_by(self, factor):
        (self.root / "toy/steps/scale.py").write_text(STEP.format(factor=factor))

    def load(self):
        """Import the kernel as a new process would."""
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]
        cache._hash_of_sources.cache_clear()
        cache._say_once.cache_clear()
        return importlib.import_module("toy.kernels.run").run

    def start(self, x=1):
        run = self.load()
        return run(x), "cached" if run.stats.cache_hits else "compiled"

    def files(self):
        return sorted(path for path in self.root.rglob("toy.*") if path.is_file())


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.setattr(cache, "user_cache_dir", lambda *_: tmp_path / "home")
    return Toy(tmp_path)


def fail_writes(monkeypatch, code, under):
    """Permissions do not stop root, so the failure is put in by hand. A full disk takes half of a file."""
    write = Path.write_bytes

    def failing(path, content):
        if not path.is_relative_to(under):
            return write(path, content)
        if code == errno.ENOSPC:
            write(path, content[: len(content) // 2])
        raise OSError(code, errno.errorcode[code])

    monkeypatch.setattr(Path, "write_bytes", failing)


def test_code_is_kept_for_each_type_of_argument(toy):
    assert [toy.start(x) for x in (1, 0.25, 1, 0.25)] == [
        (2, "compiled"),
        (0.5, "compiled"),
        (2, "cached"),
        (0.5, "cached"),
    ]


def test_a_changed_step_in_another_folder_is_noticed(toy):
    toy.start()
    toy.multiply_by(3)
    assert toy.start() == (3, "compiled")


def test_a_full_disk_during_an_upgrade_never_brings_old_code_back(toy, monkeypatch, caplog):
    toy.start()
    before = toy.files()
    toy.multiply_by(3)
    with monkeypatch.context() as disk, caplog.at_level(logging.INFO, "streammahal"):
        fail_writes(disk, errno.ENOSPC, toy.root)
        assert toy.start() == (3, "compiled")
    assert "could not be saved" in caplog.text
    assert toy.files() == before
    assert [toy.start(), toy.start()] == [(3, "compiled"), (3, "cached")]


def test_an_upgrade_under_a_running_process_does_not_get_its_code(toy):
    run = toy.load()
    toy.multiply_by(3)
    assert run(1) == 2
    assert toy.start() == (3, "compiled")


def test_a_read_only_cache_is_used_and_new_code_goes_to_the_user(toy, monkeypatch):
    toy.start()
    fail_writes(monkeypatch, errno.EROFS, toy.root / "toy")
    assert toy.start() == (2, "cached")
    assert [toy.start(0.25), toy.start(0.25)] == [(0.5, "compiled"), (0.5, "cached")]
    assert [path.parent.name for path in toy.files()] == ["home", "__pycache__"]


def test_a_damaged_file_is_replaced(toy):
    toy.start()
    [path] = toy.files()
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert [toy.start(), toy.start()] == [(2, "compiled"), (2, "cached")]


def test_a_chosen_folder_is_the_only_one_and_keeps_the_newest_files(toy, monkeypatch):
    toy.start()
    monkeypatch.setattr(config, "CACHE_DIR", str(toy.root / "chosen"))
    monkeypatch.setattr(cache, "FILES_KEPT", 1)
    assert toy.start() == (2, "compiled")
    toy.multiply_by(3)
    assert [toy.start(), toy.start()] == [(3, "compiled"), (3, "cached")]
    assert len(list((toy.root / "chosen/streammahal").iterdir())) == 1
