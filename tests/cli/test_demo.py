import re
import subprocess
import sys


def demo(*flags):
    command = [sys.executable, "-m", "streammahal", "demo", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_broken_correlation_is_caught_where_limits_miss_it():
    assert re.search(r"broken correlation .* caught .* flow +misses it", demo())


def test_the_score_follows_what_the_detector_did():
    assert "Caught 0 of 6 faults and missed 6" in demo("--warmup", "5000")


def test_the_web_shops_faults_are_caught_in_its_raw_log():
    output = demo("web")
    assert re.search(r"errors rise .* caught .* share\(status>=500\)", output)
    assert re.search(r"traffic stops .* caught .* count", output)
    assert "False incidents: 0 " in output
