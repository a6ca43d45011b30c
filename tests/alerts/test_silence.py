"""Keys that stop, and keys that only seem to."""

import math
import tracemalloc

import numpy as np
import pytest

from streammahal.alerts.incident import seconds_of
from streammahal.alerts.settings import IncidentSettings
from tests.alerts.scripted import Scripted, calm, flag

START = 1_700_000_000
MINUTES = 600


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def reports(rng, first=0, last=MINUTES, every=60, jitter=0.0):
    """The times of a key that reports between two minutes."""
    times = np.arange(60 * first + rng.uniform(0, every), 60 * last, every)
    return times + rng.uniform(-jitter, jitter, len(times)) * every


def fleet(rng, hosts, dead=0, **pace):
    """The first `dead` hosts stop at minute 300."""
    return {f"web-{n}": reports(rng, last=300 if n < dead else MINUTES, **pace) for n in range(hosts)}


def merged(times_by_key):
    keys = np.repeat(list(times_by_key), list(map(len, times_by_key.values())))
    times = np.concatenate(list(times_by_key.values()))
    order = np.argsort(times, kind="stable")
    return keys[order], START + times[order]


def silent(keys, times, **options):
    found = Scripted().play(keys=keys, times=times, **options)
    return sorted(each.key for each in found if each.status == "open")


def names(count):
    return sorted(f"web-{n}" for n in range(count))


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("jitter", [0, 0.5])
@pytest.mark.parametrize(("hosts", "dead"), [(2, 1), (3, 1), (3, 0), (300, 1), (300, 150), (300, 299)])
def test_each_host_that_dies_pages_once(rng, hosts, dead, jitter, timed):
    keys, times = merged(fleet(rng, hosts, dead, jitter=jitter))
    assert silent(keys, times if timed else None) == names(dead)


def test_a_silence_opens_after_about_ten_missed_records_and_resolves_with_the_next_one():
    minutes = 60.0 * np.arange(MINUTES)
    keys, times = merged({"a": minutes, "b": np.delete(minutes, np.s_[300:480])})
    opened, resolved = Scripted().play(keys=keys, times=times)
    assert (opened.reason, opened.causes, opened.start, opened.id) == ("silence", (), 599, resolved.id)
    assert opened.message == "b: stopped reporting; no record since 2023-11-15T03:12:20Z"
    assert 10 <= (seconds_of(opened.end_time) - seconds_of(opened.start_time)) / 60 <= 12
    assert (resolved.ended_by, resolved.message) == ("recovery", "b: reporting again after 3 h")
    assert (keys[resolved.end], times[resolved.end]) == ("b", START + 480 * 60)


def test_a_host_that_dies_three_times_pages_three_times(rng):
    spells = np.concatenate([reports(rng, first, first + 60) for first in (0, 200, 400)])
    assert silent(*merged(fleet(rng, 3) | {"flaky": spells})) == ["flaky"] * 3


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("dead", [None, 1, 20, 300])
def test_keys_of_mixed_rates_are_each_judged_by_their_own(rng, dead, timed):
    every = {str(s): reports(rng, last=300 if s == dead else MINUTES, every=s) for s in (1, 20, 300, 3600)}
    keys, times = merged(every)
    assert silent(keys, times if timed else None) == ([str(dead)] if dead else [])


@pytest.mark.parametrize("timed", [True, False])
def test_keys_that_report_at_random(rng, timed):
    keys, times = merged({f"web-{n}": rng.uniform(0, 18_000 * (1 + (n > 0)), 400) for n in range(100)})
    assert silent(keys, times if timed else None) == ["web-0"]


def test_times_that_are_coarse_or_late_or_set_apart_or_missing(rng):
    keys, times = merged(fleet(rng, 10, 1, every=10))
    assert silent(keys, times // 60 * 60) == ["web-0"]
    assert silent(keys, times - rng.exponential(30, len(times))) == ["web-0"]
    assert silent(keys, times + 1e7 * (keys == "web-1") - 3600 * (keys == "web-2")) == ["web-0"]
    assert silent(keys, np.where(rng.random(len(times)) < 0.3, np.nan, times)) == ["web-0"]
    assert silent(keys, np.where(np.arange(len(times)) < 1000, times, np.nan)) == ["web-0"]


@pytest.mark.parametrize("row", [0, 12, 25, 2000])
@pytest.mark.parametrize("wild", [0, START + 1e5, 4e9])
def test_one_wild_time_pages_no_one_and_hides_no_death(rng, row, wild):
    keys, times = merged(fleet(rng, 10, 1))
    times[row] = wild
    assert silent(keys, times) == ["web-0"]


@pytest.mark.parametrize("pause", [12, 100, 20_000])
def test_a_stream_that_resumes_after_a_pause_pages_for_the_hosts_that_are_not_back(rng, pause):
    def with_pause(every, delay):
        after = reports(rng, 200 + pause + delay, 600 + pause, every)
        return np.r_[reports(rng, 0, 200, every), after]

    hosts = {f"web-{n}": with_pause(60, delay=n * (pause > 12)) for n in range(1, 30)}
    slow = {f"slow-{n}": with_pause(1200, 0) for n in range(20)}
    assert silent(*merged(hosts | slow | {"web-0": reports(rng, 0, 200)})) == ["web-0"]


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("block", [100, 10_000])
def test_a_file_sorted_by_key_pages_no_one(rng, block, timed):
    keys, times = merged(fleet(rng, 20, 5))
    order = np.lexsort((keys, (times - START) // (60 * block)))
    assert silent(keys[order], times[order] if timed else None) == []


def jobs(rng, count, shortest, longest):
    starts = rng.uniform(0, 10 * longest, count)
    return {f"job-{n}": reports(rng, at, at + rng.uniform(shortest, longest)) for n, at in enumerate(starts)}


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(("count", "shortest", "longest"), [(2000, 1, 20), (400, 20, 100), (500, 100, 400)])
def test_keys_that_come_and_go_page_no_one(rng, count, shortest, longest, timed):
    keys, times = merged(jobs(rng, count, shortest, longest))
    assert silent(keys, times if timed else None) == []


@pytest.mark.parametrize("pods", [2, 20])
@pytest.mark.parametrize("overlap", [-3, 0, 5])
def test_pods_that_are_replaced_page_no_one(rng, pods, overlap):
    lives = {}
    for pod in range(pods):
        ends = np.cumsum(rng.uniform(200, 400, 6))
        for first, last in zip([overlap, *ends], [*ends, 2500], strict=True):
            lives[f"pod-{len(lives)}-{pod}"] = reports(rng, first - overlap, last)
    assert silent(*merged(lives)) == []


def test_a_host_among_short_jobs_pages(rng):
    assert silent(*merged(fleet(rng, 3, 1) | jobs(rng, 200, 5, 50))) == ["web-0"]


def test_a_host_pages_though_others_joined_or_all_were_renamed_earlier(rng):
    assert silent(*merged(fleet(rng, 3, 1) | {"new": reports(rng, 200)})) == ["web-0"]
    assert silent(*merged(fleet(rng, 6, 1) | {f"new-{n}": reports(rng, 200) for n in range(6)})) == ["web-0"]
    old = {f"old-{n}": reports(rng, -400, 0) for n in range(10)}
    assert silent(*merged(old | fleet(rng, 10, 1))) == ["web-0"]
    assert silent(*merged(old | fleet(rng, 10, 8))) == names(8)


def test_a_brief_hiccup_of_a_quick_key_pages_no_one_and_the_wait_can_be_set(rng):
    times = np.arange(0, 1000, 0.5)
    keys, times = merged({"a": times, "b": times[(times < 300) | (times > 340)]})
    assert silent(keys, times) == []
    assert silent(keys, times, overrides={"b": {"silent_after": "10s"}}) == ["b"]


def test_silence_can_be_turned_off_by_key(rng):
    assert silent(*merged(fleet(rng, 4, 2)), overrides={"web-0": {"silence": False}}) == ["web-1"]


def test_a_muted_key_pages_only_if_it_is_still_silent_after_the_mute(rng):
    keys, times = merged(fleet(rng, 3, 1))
    assert silent(keys, times, is_muted=lambda key, time: key == "web-0") == []
    [opened] = Scripted().play(keys=keys, times=times, is_muted=lambda key, time: time < START + 400 * 60)
    assert 400 <= (seconds_of(opened.end_time) - START) / 60 < 415


def dies_in_a_fault(rng, **settings):
    keys, times = merged(fleet(rng, 3, 1))
    script, last = calm(len(keys)), np.flatnonzero(keys == "web-0")[-1]
    script[last : last + 1] = flag()
    run = Scripted(**settings)
    return run, run.play(script, keys, times)


def test_a_key_that_dies_in_a_fault_keeps_its_page_until_it_is_retired(rng):
    run, found = dies_in_a_fault(rng)
    assert [each.reason for each in found] == ["level", "silence"]
    assert [each.id for each in run.still_open] == [each.id for each in found]
    assert found[0].id != found[1].id
    run, found = dies_in_a_fault(rng, retire_after="2h")
    assert ([each.ended_by for each in found], run.still_open) == ([None, None, "retired", "retired"], [])


def test_a_key_that_was_never_regular_is_retired_too():
    found = Scripted(retire_after=100).play(flag() + calm(200), ["once"] + ["busy"] * 200, np.arange(201))
    assert [(each.key, each.ended_by) for each in found] == [("once", None), ("once", "retired")]


def test_a_reset_ends_a_silence_for_good_and_accepting_does_not(rng):
    run, _ = dies_in_a_fault(rng)
    assert [each.reason for each in run.tracker.end_keys({"web-0"}, "new_normal", None)] == ["level"]
    assert [each.reason for each in run.tracker.end_keys({"web-0"}, "reset", None)] == ["silence"]
    keys, times = merged({key: reports(rng, MINUTES, 900) for key in ("web-1", "web-2")})
    assert run.play(keys=keys, times=times) == run.still_open == []


def test_the_wait_for_a_whole_stream_follows_its_pace():
    def wait(every, count=100, **settings):
        run = Scripted()
        run.play(calm(count), times=START + every * np.arange(count))
        return run.tracker.silent_after(IncidentSettings(**settings))

    assert (wait(1), wait(3600), wait(3600, silent_after="5m")) == (3600, 36_000, 300)
    assert wait(1, count=5) == wait(1, silence=False) == math.inf


def test_cuts_and_restarts_change_no_silence(rng):
    flaky = {f"flaky-{n}": np.r_[reports(rng, 0, 100 + n), reports(rng, 200 + n, 400)] for n in range(5)}
    keys, times = merged(fleet(rng, 40, 10, jitter=0.4) | flaky | jobs(rng, 50, 5, 10))
    script = [flag(**{"ab"[row % 2]: 10})[0] if rng.random() < 0.02 else None for row in range(len(keys))]
    expected = Scripted(retire_after="3h").play(script, keys, times)
    run, found = Scripted(retire_after="3h"), []
    for part in np.split(np.arange(len(keys)), np.sort(rng.integers(len(keys), size=300))):
        found += run.play([script[row] for row in part], keys[part], times[part])
        run.restart()
    assert found == expected
    assert {each.ended_by for each in found if each.reason == "silence"} == {None, "recovery", "retired"}


def test_a_key_with_no_incident_takes_under_200_bytes():
    keys = [f"host-{n}" for n in range(20_000)]
    Scripted().play(keys=keys[:2])
    run = Scripted()
    run.slots = {key: slot for slot, key in enumerate(keys)}
    tracemalloc.start()
    for first in range(0, len(keys), 500):
        run.play(flag(50) * 5 + calm(495), keys[first : first + 500])
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 200 * len(keys)
