import subprocess
import sys

import pytest

from streammahal.cli.options import load
from streammahal.errors import SettingsError
from streammahal.records.settings import RecordSettings
from streammahal.stream.settings import ModelSettings


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "settings.toml").write_text(text, encoding)
        return {"config": str(tmp_path / "settings.toml")}

    return write


def test_flags_beat_variables_which_beat_the_file(config, monkeypatch):
    flags = config("alpha = 0.1\nwarmup = 10\nhalflife = 10\n") | {"alpha": "0.3"}
    monkeypatch.setenv("STREAMMAHAL_ALPHA", "0.2")
    monkeypatch.setenv("STREAMMAHAL_WARMUP", "20")
    assert load(ModelSettings, flags) == ModelSettings(alpha=0.3, warmup=20, halflife=10)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_file_as_people_type_it(config, encoding):
    flags = config('Max-Keys = "5"\r\nmetric = "Euclidean"\r\nexclude = "a, b"\r\n', encoding)
    assert load(ModelSettings, flags) == ModelSettings(max_keys=5, metric="euclidean")
    assert load(RecordSettings, flags).exclude == ("a", "b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("alpah = 0.1", "Did you mean 'alpha'"),
        ("alpha = 5", "alpha = 5"),
        ("[detector]", "no .heading"),
        ("a b", "not TOML"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(config, text, message):
    with pytest.raises(SettingsError, match=message):
        load(ModelSettings, config(text))


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "streammahal", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "numba", "polars", "kafka", "river", "httpx", "rich"}
