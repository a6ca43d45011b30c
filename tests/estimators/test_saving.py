import contextlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streammahal import Detector, KeyedDetector, ModelFileError
from streammahal.storage import MAGIC, State
from tests.oracle import normal

X = normal(200, 3)


def fleet_bytes():
    fleet = KeyedDetector(Detector(resolution={0: 0.1}))
    fleet.process(X, ["a", 7, "7", ("site", 1)] * 50)
    fleet.process(X[:3], ["young"] * 3)
    return fleet.state().to_bytes()


STORED = fleet_bytes()


def test_keys_and_settings_keep_their_types(tmp_path):
    (tmp_path / "model").write_bytes(STORED)
    fleet = KeyedDetector.load(tmp_path / "model")
    assert fleet.keys == ["a", 7, "7", ("site", 1), "young"]
    assert fleet.settings["resolution"] == {0: 0.1}
    fleet.save(tmp_path / "model")
    assert (tmp_path / "model").read_bytes() == STORED
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@given(st.integers(0, len(STORED) - 1), st.integers(1, 255))
def test_any_changed_byte_or_cut_is_refused(place, flip):
    for damaged in STORED[:place], STORED[:place] + bytes([STORED[place] ^ flip]) + STORED[place + 1 :]:
        with pytest.raises(ModelFileError):
            State.from_bytes(damaged)


@given(st.data())
def test_wrong_contents_under_a_good_checksum_never_crash(data):
    state = State.from_bytes(STORED)
    name = data.draw(st.sampled_from(sorted(state.arrays) + sorted(state.meta)))
    if name in state.meta:
        state.meta[name] = data.draw(st.sampled_from([None, -1, "x", [], [[]], {}, [1, 1, 1]]))
    else:
        array, wrong = state.arrays[name], data.draw(st.floats())
        state.arrays[name] = data.draw(
            st.sampled_from([array[:1], array[..., None], np.full(array.shape, wrong)])
        )
    with contextlib.suppress(ModelFileError), np.errstate(all="ignore"):
        fleet = KeyedDetector.from_state(State.from_bytes(state.to_bytes()))
        assert len(fleet.process(np.where(X > 1, np.nan, X), ["a", "young"] * 100)) == 200


def test_a_newer_format_and_the_wrong_kind_are_refused():
    with pytest.raises(ModelFileError, match="newer"):
        State.from_bytes(MAGIC + b"\x09" + STORED[len(MAGIC) + 1 :])
    with pytest.raises(ModelFileError, match="holds a KeyedDetector"):
        Detector.from_state(State.from_bytes(STORED))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "model").write_bytes(STORED)
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space left"):
        Detector().save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [STORED]


def test_a_file_of_format_1_opens_whole():
    """The fixture is `STORED` as the release that introduced format 1 wrote it. Never write it again."""
    fleet = KeyedDetector.load(Path(__file__).with_name("format-1.model"))
    assert fleet.keys == ["a", 7, "7", ("site", 1), "young"]
    assert fleet.rows_by_key.tolist() == [50, 50, 50, 50, 3]
    np.testing.assert_allclose(fleet[7].covariance, np.cov(X[1::4].T), atol=0.01)
    assert fleet.process([[0, 0, 0], [0, 12, 0]], ["a", "a"]).is_outlier.tolist() == [False, True]
