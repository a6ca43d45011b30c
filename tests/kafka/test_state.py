"""Snapshots and journals, with a dict in place of the compacted topic."""

from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from streammahal.alerts.settings import IncidentSettings
from streammahal.errors import ModelFileError, SettingsError
from streammahal.kafka.entries import Progress, Setup, journal_entry, replay_journal, snapshot_entry
from streammahal.kafka.state_log import StateLog, read_entries
from streammahal.records.batch import Batch, Partition
from streammahal.storage import State
from streammahal.stream.commands import AddMute, Reset, Unmute
from streammahal.stream.pipeline import METHOD, Pipeline
from streammahal.stream.settings import KeySettings, ModelSettings, Mute

FORMAT_1 = Path(__file__).with_name("state-format-1.json")
ORIGIN = Partition("readings", 0)
SETUP = Setup(
    group="g", topic="readings", topic_id="id", key="device", message_key=False, reading="",
    has_keyed_baseline=False, method=METHOD, rules={"rarer_than": 1, "resolve_after": 20},
    keys='{"mute": [{"keys": "a", "weekly": "02:50-02:55"}]}',
)  # fmt: skip


def batch(number):
    rng = np.random.default_rng(number)
    values, positions = rng.normal(size=(100, 2)), np.arange(100) * 2 + 200 * number
    values[-1] = 50
    return Batch(("x", "y"), values, positions, pl.Series(["a", "b"] * 50), positions + 1e9, origin=ORIGIN)


def history(steps=4, snapshots=(0, 2)):
    """The pipeline after some batches, and each write (a value, or None for a tombstone) in its order."""
    pipeline, state_log, writes = Pipeline.start(ModelSettings(warmup=20), keyed=True), StateLog({}), []
    pipeline.configure(IncidentSettings(**SETUP.rules), msgspec.json.decode(SETUP.keys, type=KeySettings))
    for number in range(steps):
        pipeline.step(batch(number))
        progress = Progress(
            position=200 * (number + 1),
            notifications={"0": b"owed"} if number in snapshots else {"0": None, "1": b"new"},
        )
        if number in snapshots:
            checkpoint = state_log.snapshot(snapshot_entry(pipeline, SETUP, progress), 700)
        else:
            checkpoint = state_log.append(journal_entry(batch(number), progress), 700)
        writes += [*checkpoint.records.items(), *((key, None) for key in checkpoint.obsolete)]
    return pipeline, writes


def compacted(writes):
    return {key: value for key, value in dict(writes).items() if value is not None}


def restore(stored):
    return replay_journal(read_entries(stored, "state"), ORIGIN, "state")


def test_a_replay_gives_the_same_models_incidents_and_notifications():
    pipeline, writes = history()
    restored = restore(compacted(writes))
    assert restored.pipeline.state().to_bytes() == pipeline.state().to_bytes()
    assert len(restored.pipeline.open_incidents()) == 1
    assert (restored.position, restored.notifications) == (800, {"1": b"new"})
    assert len({key.split(b"/")[0] for key in compacted(writes)}) == 1


def test_a_replay_repeats_commands_and_mutes_by_local_hours_and_by_the_clock():
    pipeline, _ = history(1)
    states = [State.from_bytes(snapshot_entry(pipeline, SETUP, Progress(position=200)).to_bytes())]
    commands = {1: [AddMute(Mute(keys="b", until="2030-01-01"))], 2: [Reset("b")], 3: [Unmute("b")]}
    muted = []
    for number, clock in {1: 2e9, 2: 1.8e9, 3: 1.8e9}.items():
        records, pipeline.clock = batch(number), clock
        records.utc_offsets = np.full(100, 3600.0)
        records.times[1::4] = np.nan
        for command in commands[number]:
            pipeline.apply(command)
        pipeline.announce(ORIGIN)
        mask = pipeline.step(records).muted
        muted.append([0, 0] if mask is None else [mask[::2].sum(), mask[1::2].sum()])
        progress = Progress(position=200 * (number + 1), commands=commands[number], clock=clock)
        states.append(State.from_bytes(journal_entry(records, progress).to_bytes()))
    assert muted == [[50, 25], [25, 50], [0, 0]]
    assert (
        replay_journal(iter(states), ORIGIN, "state").pipeline.state().to_bytes()
        == pipeline.state().to_bytes()
    )


def test_state_of_format_1_still_loads():
    """The fixture is `STORED` as the release that introduced format 1 wrote it. Never write it again."""
    stored = msgspec.json.decode(FORMAT_1.read_bytes(), type=dict[str, bytes])
    restored = restore({key.encode(): value for key, value in stored.items()})
    assert (restored.position, restored.notifications, restored.setup.key) == (800, {"1": b"new"}, "device")
    assert restored.pipeline.model.keys == ["a", "b"] and restored.pipeline.model.rows == 400
    assert [incident.key for incident in restored.pipeline.open_incidents()] == ["b"]
    assert restored.pipeline.step(batch(4)).verdicts.is_outlier[-1]


def test_without_transactions_a_crash_after_any_write_leaves_a_whole_state():
    _, writes = history()
    states = [restore(compacted(writes[:cut])) for cut in range(len(writes) + 1)]
    positions = [state.position if state else 0 for state in states]
    assert positions == sorted(positions) and set(positions) == {0, 200, 400, 600, 800}
    assert all(state.pipeline.model.rows == state.position // 2 for state in states if state)


def test_a_replaced_worker_that_writes_on_cannot_harm_its_successor():
    pipeline, writes = history(2, snapshots=[0])
    old_series = writes[0][0].split(b"/")[0]
    taken = StateLog(compacted(writes)).snapshot(snapshot_entry(pipeline, SETUP, Progress(position=401)), 700)
    late = [(old_series + b"/2/0/1", b"anything"), *((key, None) for key in taken.obsolete[1:])]
    assert restore(compacted([*writes, *taken.records.items(), *late])).position == 401


@pytest.mark.parametrize("model_bytes", [100_000, 10_000_000])
def test_state_traffic_is_a_small_multiple_of_the_journal_however_large_the_models(model_bytes):
    state_log, written, entry = StateLog({}), 0, 85_000
    for _ in range(1000):
        is_snapshot = state_log.prefers_snapshot(entry)
        state = State({}, {"data": np.zeros(model_bytes if is_snapshot else entry, np.uint8)})
        (state_log.snapshot if is_snapshot else state_log.append)(state, 1 << 20)
        written += state.arrays["data"].nbytes
    assert written < 1.7 * 1000 * entry


def test_a_topic_of_other_records_is_refused():
    with pytest.raises(SettingsError, match="another program"):
        restore({b"order-17": b"{}"})


STORED = compacted(history()[1])
junk = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False)
    | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@given(st.sampled_from(sorted(STORED)), st.integers(0, 699), st.binary(min_size=1, max_size=8))
def test_damaged_bytes_never_give_other_models(key, at, noise):
    damaged = STORED | {key: STORED[key][:at] + noise + STORED[key][at + len(noise) :]}
    with suppress(ModelFileError):  # some bytes of a frame, and any after it, mean nothing
        assert restore(damaged).pipeline.state().to_bytes() == restore(STORED).pipeline.state().to_bytes()


@settings(max_examples=600)
@given(st.integers(0, 1), st.data())
def test_wrong_contents_under_a_valid_checksum_are_refused_or_usable(number, data):
    states = list(read_entries(STORED, "state"))
    meta, arrays = states[number].meta, states[number].arrays
    if data.draw(st.booleans()):
        name = data.draw(st.sampled_from(sorted(arrays)))
        array = arrays[name]
        extremes = [
            np.full(array.shape, value, dtype)
            for value in (-1, 2**31 - 1)
            for dtype in (np.int64, np.float64)
        ]
        arrays[name] = data.draw(
            st.sampled_from([array[:0], array[1:], array.reshape(1, -1), array[::-1], *extremes])
        )
    else:
        name = data.draw(st.sampled_from(sorted(meta)))
        if isinstance(meta[name], dict) and meta[name] and data.draw(st.booleans()):
            meta, name = meta[name], data.draw(st.sampled_from(sorted(meta[name])))
        meta[name] = data.draw(junk)
    series = min(STORED).split(b"/")[0]
    stored = {
        b"%s/%d/0/1" % (series, n): zstandard.compress(state.to_bytes()) for n, state in enumerate(states)
    }
    try:
        restored = restore(stored)
    except ModelFileError as error:
        assert "state" in str(error)
    else:
        assert len(restored.pipeline.step(batch(9)).verdicts) == 100
