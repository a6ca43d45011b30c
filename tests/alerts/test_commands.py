"""Notifications as the command line sends them."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.alerts.streams import wait_until

COMMAND = [sys.executable, "-m", "streammahal"]


def run(*arguments, **variables):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, env=os.environ | variables)


def readings(spikes, rows=1000, age=1000):
    start = int(time.time()) - age
    values = np.random.default_rng(3).normal(size=(rows, 2))
    values[spikes, 0] = 50
    return "time,flow,pressure\n" + "".join(
        f"{start + row},{flow:.4f},{pressure:.4f}\n" for row, (flow, pressure) in enumerate(values)
    )


@pytest.fixture
def file(tmp_path):
    (tmp_path / "pump.csv").write_text(readings([500, 990]))
    return str(tmp_path / "pump.csv")


def test_notify_tries_every_receiver_and_names_those_that_fail(new_inbox):
    broken, hook, chat = new_inbox(), new_inbox(), new_inbox()
    broken.reply = lambda _: (404, {})
    done = run(
        "notify", "--webhook", broken.url, "--webhook", hook.url, STREAMMAHAL_NOTIFY=f"json://{chat.address}/"
    )
    assert (done.returncode, done.stderr) == (1, "Error: Could not notify --webhook: HTTP 404 Not Found.\n")
    assert "to --webhook #2." in done.stdout
    assert "This is a test" in hook.bodies[0]["summary"]
    assert "This is a test" in chat.bodies[0]["message"]


def test_notify_needs_a_receiver():
    done = run("notify")
    assert done.returncode == 2
    assert "No receiver is set" in done.stderr


def test_detect_sends_what_it_prints_and_leaves_nothing_open(file, inbox):
    done = run("detect", file, "--features", "flow,pressure", "--emit", "incidents", "--webhook", inbox.url)
    assert done.returncode == 0
    printed = [json.loads(line) for line in done.stdout.splitlines()]
    assert [each["ended_by"] for each in printed] == [None, "recovery", None, "end_of_input"]
    assert [each for body in inbox.bodies for each in body["incidents"]] == printed


def test_detect_sends_one_summary_for_an_old_file_unless_asked_for_all(tmp_path, inbox):
    file = tmp_path / "old.csv"
    file.write_text(readings([500, 990], age=86_400))
    done = run("detect", file, "--time", "time", "--webhook", inbox.url)
    body = inbox.bodies.pop()
    assert (done.returncode, inbox.bodies, body["omitted"]) == (0, [], 2)
    assert body["summary"].startswith("2 incidents began and ended")
    assert "--notify-max-age" in done.stderr
    run("detect", file, "--time", "time", "--webhook", inbox.url, "--notify-max-age", "inf")
    assert len(inbox.incidents) == 4


def test_what_was_pending_survives_kill_9(tmp_path, inbox):
    flags = ["--features", "flow,pressure", "--model", str(tmp_path / "model"), "--webhook", inbox.url]
    refused = []
    inbox.reply = lambda body: refused.append(body) or (503, {})
    with subprocess.Popen([*COMMAND, "detect", "-", *flags], stdin=subprocess.PIPE, text=True) as first:
        try:
            first.stdin.write(readings([990]))
            first.stdin.flush()
            wait_until(lambda: refused, 120)
        finally:
            first.kill()
    inbox.reply = lambda _: (200, {})
    (tmp_path / "calm.csv").write_text(readings([], 100))
    for _ in range(2):
        assert run("detect", str(tmp_path / "calm.csv"), *flags).returncode == 0
    pending = refused[0]["incidents"][0]["id"]
    assert inbox.incidents == [(pending, "open"), (pending, "resolved")]


def test_messages_about_windows_count_windows(tmp_path, inbox):
    (tmp_path / "pump.csv").write_text(readings(range(1500, 1506), rows=2000, age=2000))
    flags = ["--window", "2s", "--emit", "incidents", "--notify", f"json://{inbox.address}/"]
    done = run("detect", tmp_path / "pump.csv", *flags, "--page-url", "http://127.0.0.1:8080/")
    printed = [json.loads(line) for line in done.stdout.splitlines()]
    assert {each["unit"] for each in printed} == {"window"}
    said = "\n".join(body["message"] for body in inbox.bodies)
    assert "flagged windows." in said and " windows.\nhttp://127.0.0.1:8080/#incident=" in said
    assert "records" not in said
