"""`detect` as a process, as users run it."""

import gzip
import json
import os
import pty
import resource
import signal
import subprocess
from contextlib import suppress

import pytest

from streammahal import Detector, KeyedDetector
from tests.cli.running import COMMAND, HEADER, LINES, VALUES, converse, detect, records

pytestmark = pytest.mark.usefixtures("folder")


def test_verdicts_are_the_librarys():
    result = detect("in.csv", "--emit", "all")
    expected = Detector().process(VALUES, features=("a", "b", "c"))
    assert [record["score"] for record in records(result)] == expected.score.tolist()
    spike = records(result)[1200]
    assert (spike["row"], spike["time"], spike["is_outlier"]) == (1200, "2023-11-14T22:33:20Z", True)
    assert (spike["causes"][0]["feature"], spike["causes"][0]["observed"]) == ("b", 40)
    assert "features a, b, c; time ts; left out device (text)" in result.stderr
    assert "1,500 records" in result.stderr


def test_a_slow_pipe_and_gzip_give_the_files_verdicts(start, folder):
    (folder / "in.gz").write_bytes(gzip.compress((folder / "in.csv").read_bytes()))
    expected = records(detect("in.gz", "--emit", "all", "--key", "device"))
    assert converse(start("-", "--emit", "all", "--key", "device"), LINES[:400]) == expected[:400]


def test_incidents_open_and_resolve():
    incidents = [each for each in records(detect("in.csv", "--emit", "incidents")) if each["peak_at"] == 1200]
    assert [incident["status"] for incident in incidents] == ["open", "resolved"]


def test_the_summary_counts_the_keys_of_its_records_and_not_all_that_are_stored():
    detect("in.csv", "--key", "device", "--model", "m")
    assert "1 record of 1 key," in detect("-", "--model", "m", input=HEADER + LINES[0]).stderr


def test_a_resumed_model_carries_on_and_remembers_its_columns(folder):
    flags = "--key", "device", "--exclude", "c"
    whole = records(detect("in.csv", "--emit", "all", *flags))
    detect("-", "--model", "m", *flags, input=HEADER + "".join(LINES[:700]))
    resumed = records(
        detect("-", "--model", "m", "--emit", "all", input=HEADER.upper() + "".join(LINES[700:]))
    )
    assert [each["score"] for each in resumed] == [each["score"] for each in whole[700:]]
    assert KeyedDetector.load("m").rows == 1500
    assert sorted(path.name for path in folder.iterdir()) == ["in.csv", "m"]


def test_a_model_trained_on_an_array_reads_a_file_with_no_header():
    detector = Detector()
    detector.process(VALUES[:1000])
    detector.save("m")
    text = "".join(line.split(",", 2)[2] for line in LINES[1000:])
    scores = [each["score"] for each in records(detect("-", "--model", "m", "--emit", "all", input=text))]
    assert scores == detector.process(VALUES[1000:]).score.tolist()
    assert "none of the model's features" in detect("in.csv", "--model", "m", code=1).stderr
    assert "none of the model's features" in detect("-", "--model", "m", code=1, input='{"x": 1}').stderr
    assert "single model" in detect("in.csv", "--model", "m", "--key", "device", code=2).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_a_second_run_is_refused(number, start):
    process = start("-", "--model", "m", "--emit", "all")
    converse(process, LINES[:5])
    assert "in use by another run" in detect("in.csv", "--model", "m", code=1).stderr
    process.send_signal(number)
    assert process.wait(30) == 0
    assert Detector.load("m").rows == 5


def test_a_killed_run_leaves_no_lock_or_draft_in_the_way(start, folder):
    process = start("-", "--model", "m", "--emit", "all")
    converse(process, LINES[:1])
    process.kill()
    process.wait()
    (folder / ".m.0123abcd.tmp").write_bytes(b"half a model")
    detect("in.csv", "--model", "m")
    assert sorted(path.name for path in folder.iterdir()) == ["in.csv", "m"]


def test_a_full_disk_or_a_cut_model_harms_nothing(folder):
    detect("in.csv", "--model", "m")
    whole = (folder / "m").read_bytes()
    no_room = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))}
    assert "Error: m: File too large" in detect("in.csv", "--model", "m", code=1, **no_room).stderr
    with (folder / "out").open("w") as out:
        assert "standard output" in detect("in.csv", "--model", "m", code=1, stdout=out, **no_room).stderr
    assert (folder / "m").read_bytes() == whole

    (folder / "m").write_bytes(whole[:-9])
    assert "cut short" in detect("in.csv", "--model", "m", code=1).stderr
    assert (folder / "m").read_bytes() == whole[:-9]


def test_a_closed_pipe_ends_the_run_quietly(start):
    process = start("in.csv", "--emit", "all")
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(30) == 0
    assert "Error" not in process.stderr.read()


def test_rejects_keep_their_place_reason_and_bytes(folder):
    (folder / "in.csv").write_bytes(b"a,b\n1,2\n3,oops\n\xff,5\n6,7\n")
    assert "2 rejected" in detect("in.csv", "--rejects", "bad").stderr
    first, second = map(json.loads, (folder / "bad").read_text().splitlines())
    assert first == {"row": 1, "reason": "b: 'oops' is not a number", "raw": "3,oops"}
    assert (second["row"], second["raw_base64"]) == (2, "/yw1")


@pytest.mark.parametrize(
    "flags",
    [
        ("--rejects", "in.csv"),
        ("--report", "link"),
        ("--model", "./in.csv"),
        ("--model", "m", "--rejects", "m"),
    ],
)
def test_an_output_may_not_be_the_input_or_another_output(flags, folder):
    (folder / "link").symlink_to("in.csv")
    assert "same file" in detect("in.csv", *flags, code=2).stderr
    assert (folder / "in.csv").read_text() == HEADER + "".join(LINES)


def test_a_terminal_gets_a_table_with_no_control_codes_from_the_data(folder):
    (folder / "in.csv").write_text(HEADER + "".join(LINES).replace("d0", "d\x1b]0;x\x07"))
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([*COMMAND, "in.csv", "--key", "device"], stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    assert process.returncode == 0
    assert b"b 40.0, expected" in shown
    assert b"d\\x1b]0;x\\x07" in shown
    assert b"\x1b]" not in shown


def test_several_files_and_a_folder_are_one_stream(folder):
    (folder / "days").mkdir()
    (folder / "first.csv").write_text(HEADER + "".join(LINES[:500]))
    (folder / "days" / "9.gz").write_bytes(gzip.compress((HEADER + "".join(LINES[500:900])).encode()))
    (folder / "days" / "10.csv").write_text(HEADER + "".join(LINES[900:]))
    expected = Detector().process(VALUES, features=("a", "b", "c")).score.tolist()
    assert [each["score"] for each in records(detect("first.csv", "days", "--emit", "all"))] == expected


def test_an_error_ends_a_run_whose_pipe_stays_open(start):
    process = start("-", "--key", "nothing")
    process.stdin.write(HEADER + LINES[0])
    process.stdin.flush()
    assert process.wait(60) == 1 and "no column 'nothing'" in process.stderr.read()
