"""Which flags page, and how their incidents end."""

import math

import msgspec
import numpy as np
import pytest

from streammahal import SettingsError
from streammahal.alerts.claims import MOST_INCIDENTS
from streammahal.alerts.incident import seconds_of
from streammahal.alerts.paging import CRITICAL_RARITY
from streammahal.alerts.settings import IncidentSettings
from tests.alerts.scripted import FEATURES, NEW_NORMAL, Scripted, calm, flag

STRAY, CRITICAL = flag(50), flag(1000 * CRITICAL_RARITY)


def story(script, **settings):
    return [(each.status, each.start, each.end) for each in Scripted(**settings).play(script)]


def pages(script):
    found = Scripted().play(script)
    return [(each.end, each.causes[0].feature) for each in found if each.status == "open"]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (flag(999) * 100 + calm(), []),
        (calm(2) + flag(1000) + calm(), [("open", 2, 2), ("resolved", 2, 2)]),
        (flag() + calm(29), [("open", 0, 0)]),
        (STRAY + calm(9) + flag() + calm(), [("open", 0, 10), ("resolved", 0, 10)]),
        (STRAY + calm() + flag(), [("open", 31, 31)]),
        (flag(50, b=5) + calm(9) + flag(), [("open", 10, 10)]),
        (STRAY + calm(9) + flag(50, b=5) + calm(9) + flag(), [("open", 0, 20)]),
        (flag() + calm(29) + STRAY + calm(), [("open", 0, 0), ("resolved", 0, 30)]),
        (flag() + calm(20) + flag(99, b=5) + calm(9), [("open", 0, 0), ("resolved", 0, 0)]),
        (flag() + calm(20) + flag(100, b=5) + calm(), [("open", 0, 0), ("resolved", 0, 21)]),
        (flag() + calm() + flag(), [("open", 0, 0), ("resolved", 0, 0), ("open", 31, 31)]),
        (flag() + CRITICAL * 3 + calm(), [("open", 0, 0), ("escalated", 0, 1), ("resolved", 0, 3)]),
        (CRITICAL * 3 + calm(), [("open", 0, 0), ("resolved", 0, 2)]),
    ],
)
def test_which_flags_make_an_incident(script, expected):
    assert story(script) == expected


def test_the_rules_can_be_changed():
    assert story(STRAY + calm(2), rarer_than=50, resolve_after=2) == [("open", 0, 0), ("resolved", 0, 0)]


def test_an_opening_tells_of_the_flag_that_paged():
    [opened] = Scripted().play(flag(50, b=40) + flag(2000, "jump", a=-8))
    assert (opened.reason, opened.rarity, opened.count, opened.severity) == ("jump", 2000, 2, "warning")
    assert opened.message == "a dropped to -8.00, expected 0.00"


@pytest.mark.parametrize(
    "script",
    [
        flag(a=10, b=8) * 10 + flag(a=2, b=10) * 10,
        flag(a=10) * 10 + flag(a=10, b=5) * 10 + flag(a=3, b=20) * 10,
        flag(a=10) * 2 + flag(a=10, b=30) * 10,
        flag(a=10) * 20 + flag(a=-10) * 20,
        flag(a=10) + calm(20) + flag(reason="jump", a=-10),
        flag(reason="stuck", a=10) + calm(20) + flag(reason="stuck", a=-10),
        flag(a=4, b=4, c=4, d=3) * 10 + flag(a=4, b=4, c=4, d=5),
        flag(a=9, b=9, c=9, d=9) * 10 + flag(a=9, b=9, c=9, d=9, e=30),
    ],
    ids=[
        "two features",
        "spreads",
        "onset",
        "swings",
        "jumps back",
        "stuck",
        "noise picks the leader",
        "widespread",
    ],
)
def test_one_fault_is_one_page(script):
    assert pages(script) == [(0, "a")]


def test_a_new_kind_of_fault_pages_at_once():
    assert pages(flag() * 20 + flag(a=10, b=12)) == [(0, "a"), (20, "b")]
    assert pages(flag() + calm(20) + flag(a=-10)) == [(0, "a"), (21, "a")]


@pytest.mark.parametrize(("rest", "order"), [(flag(a=10), "ba"), (flag(b=100), "ab")])
def test_each_incident_of_a_key_ends_on_its_own(rest, order):
    found = Scripted().play(flag() * 20 + flag(a=10, b=100) * 50 + rest * 50 + calm())
    ended = [(each.causes[0].feature, each.end) for each in found if each.ended_by == "recovery"]
    assert ended == list(zip(order, (69, 119), strict=True))


def test_a_small_shift_does_not_recover_while_a_gross_fault_hides_it():
    script = flag(reason="shift") * 20 + flag(b=100) * 50 + flag(reason="shift")
    assert [status for status, *_ in story(script)] == ["open", "open"]


def test_a_key_has_a_few_incidents_at_most():
    script = [each for name in FEATURES for each in flag(**{name: 10}) * 6]
    run = Scripted(resolve_after=1000)
    assert len(run.play(script)) == len(run.still_open) == MOST_INCIDENTS


def test_a_new_normal_ends_every_incident_of_the_key_once_the_flags_stop():
    run = Scripted()
    assert len(run.play(flag() * 20 + flag(a=10, b=20) * 20 + [NEW_NORMAL] + flag(a=10, b=20))) == 2
    assert [each.ended_by for each in run.play(calm() + flag() + calm())] == [
        *["new_normal", "new_normal"],
        *[None, "recovery"],
    ]


@pytest.mark.parametrize("times", [[500, 400, 300], [500, 600, math.nan], [4e9, 500, 600]])
def test_an_incident_never_ends_before_it_starts(times):
    *_, ended = Scripted(resolve_after=1).play(flag() * 3 + calm(1), times=[*times, 0])
    assert seconds_of(ended.start_time) <= seconds_of(ended.end_time)


def test_rows_that_count_anew_in_the_next_file_do_not_end_an_incident_before_its_start():
    run = Scripted()
    run.play(calm(100) + flag() + calm(9) + flag(50, b=5))
    run.position = 0
    opened, *ended = run.play(flag(a=5, b=10) + calm())
    assert (opened.start, opened.end) == (0, 0)
    assert sorted((each.start, each.end) for each in ended) == [(0, 0), (100, 111)]


@pytest.mark.parametrize(("spacing", "expected"), [(60, 1), (10, 0)])
def test_a_duration_is_turned_into_records_by_the_spacing(spacing, expected):
    times = 1.7e9 + spacing * np.arange(101.0)
    times[50], times[70:] = 0, times[70:] + 1e6
    assert len(Scripted(rarer_than="1d").play(calm(100) + flag(1500), times=times)) == expected
    assert not Scripted(rarer_than="1d").play(calm(100) + flag(1400), times=times)


def test_a_duration_without_times_falls_back_and_says_so(caplog):
    assert story(flag(999) + flag(1000), rarer_than="1d") == [("open", 0, 1)]
    assert "the records have no times" in caplog.text


def test_settings_differ_by_key():
    overrides = {"web-*": {"rarer_than": 10, "resolve_after": 1}, "web-2": {"rarer_than": "inf"}}
    found = Scripted().play(STRAY * 3 + calm(1), ["db", "web-1", "web-2", "web-1"], overrides=overrides)
    assert [(each.key, each.status) for each in found] == [("web-1", "open"), ("web-1", "resolved")]


def test_a_key_that_has_no_model_pages_no_one():
    run = Scripted()
    run.slots = {"a": 0, "left out": -1}
    assert run.play(flag(), ["left out"]) == []
    assert [each.key for each in run.play(flag() * 3, ["left out", "a", "left out"])] == ["a"]


def test_muted_rows_page_no_one_and_a_fault_that_outlasts_its_mute_pages_then():
    found = Scripted().play(CRITICAL * 11, muted=np.arange(11) < 10)
    assert [(each.status, each.start, each.end) for each in found] == [("open", 0, 10)]


def test_an_open_incident_stays_open_in_a_mute_and_can_recover_but_not_escalate():
    script = flag() + CRITICAL * 50 + flag(b=30) + calm()
    found = Scripted().play(script, muted=np.arange(len(script)) > 0)
    assert [(each.status, each.severity, each.end) for each in found[1:]] == [("resolved", "warning", 50)]


@pytest.mark.parametrize("ending", ["reset", "new_normal"])
def test_the_incidents_of_one_key_can_be_ended(ending):
    run = Scripted()
    _, other = run.play(flag() * 2, ["a", "b"])
    assert [(each.key, each.ended_by) for each in run.tracker.end_keys({"a"}, ending, None)] == [
        ("a", ending)
    ]
    assert not run.tracker.end_keys({"unknown"}, ending, None)
    assert run.still_open == [other]
    assert [each.key for each in run.play(flag() * 2, ["a", "b"])] == ["a"]


@pytest.mark.parametrize("value", [0, -5, "soon", "nan", "0s"])
def test_a_bad_setting_is_named(value):
    with pytest.raises(SettingsError, match=r"rarer_than = .* a duration such as"):
        IncidentSettings(rarer_than=value)


def test_settings_survive_being_stored_and_those_that_are_gone_name_their_replacement():
    settings = IncidentSettings(rarer_than="1d", silent_after=math.inf, retire_after="90")
    assert IncidentSettings.stored(msgspec.json.decode(msgspec.json.encode(settings))) == settings
    stored = {"open_after": 4, "open_below": 1e-7, "resolve_after": 9, "silent_after": None}
    assert IncidentSettings.stored(stored) == IncidentSettings(resolve_after=9)
    with pytest.raises(SettingsError, match="replaced by rarer_than"):
        settings.changed({"open_after": 2})
