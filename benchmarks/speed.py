"""Every speed figure, beside its peer in the same run: python -m benchmarks.speed [PART ...] [--scale X]."""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from importlib import import_module
from pathlib import Path

PARTS = ("estimators", "detect", "features", "kafka_throughput", "kafka_windows", "startup")


def print_rates(part: str, scale: float) -> None:
    from threadpoolctl import threadpool_limits

    module = import_module(f"benchmarks.{part}")
    print("\n| Work | Ours, a second | Peer | Peer, a second | Ratio |\n|---|--:|---|--:|--:|")
    with threadpool_limits(1):
        for work, peer, ours, theirs in module.rows(scale):
            ratio = ours / theirs
            shown = f"{ratio:.0f}" if ratio >= 20 else f"{ratio:.1f}" if ratio >= 3 else f"{ratio:.2f}"
            print(f"| {work} | {_short(ours)} | {peer} | {_short(theirs)} | {shown}x |", flush=True)


def print_startup() -> None:
    import numpy as np

    from streammahal import KeyedDetector

    def seconds(*arguments: str, repeats: int = 5, **variables: str) -> float:
        times = []
        for _ in range(repeats):
            started = time.perf_counter()
            command = [sys.executable, "-m", "streammahal", *arguments]
            subprocess.run(command, capture_output=True, check=True, env=os.environ | variables)
            times.append(time.perf_counter() - started)
        return min(times)

    print("\n| Work | Measured |\n|---|--:|")
    with tempfile.TemporaryDirectory() as folder:
        small = str(Path(folder, "small.csv"))
        np.savetxt(
            small, np.random.default_rng(0).normal(size=(1000, 3)), delimiter=",", header="a,b,c", comments=""
        )
        print(f"| `--help` | {seconds('--help'):.2f} s |")
        print(f"| `detect` on 1,000 rows | {seconds('detect', small):.2f} s |")
        first = seconds("detect", small, repeats=1, NUMBA_CACHE_DIR=folder)
        print(f"| The same, compiling first | {first:.0f} s |")
    X, keys = np.zeros((100_000, 8)), [f"pump-{key}" for key in range(100_000)]
    logging.disable()  # keys that never repeat are pointed out
    KeyedDetector().process(X[:100], keys[:100])
    tracemalloc.start()
    fleet = KeyedDetector()
    fleet.process(X, keys)
    size = tracemalloc.get_traced_memory()[0] / len(fleet)
    tracemalloc.stop()
    print(f"| Memory a key, 8 features | {size:,.0f} bytes |")


def _short(rate: float) -> str:
    return f"{rate / 1e6:.1f}M" if rate >= 1e6 else f"{rate / 1e3:.0f}k" if rate >= 1e4 else f"{rate:,.0f}"


if __name__ == "__main__":
    # These two, where set, hold the peers' BLAS to an older processor.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--scale", type=float, default=1.0)
    given = parser.parse_args()
    for name in given.parts:
        print_startup() if name == "startup" else print_rates(name, given.scale)
