"""Write the tutorial's two files of simulated server metrics into the current folder.

history.csv has ten days of three web servers, a row a minute each. today.csv has the next morning.
"""

import numpy as np
import polars as pl

HOSTS = ["web-1", "web-2", "web-3"]
TODAY = np.datetime64("2025-03-13T00:00")
TIMES = np.arange("2025-03-03T00:00", "2025-03-13T09:30", dtype="datetime64[m]")


def during(start: str, minutes: int) -> np.ndarray:
    since = (TIMES - np.datetime64(start)).astype(int)
    return (since >= 0) & (since < minutes)


def server(host: str, random: np.random.Generator) -> pl.DataFrame:
    hour = TIMES.astype(int) % 1440 / 60
    demand = 900 - 650 * np.cos((hour - 3) / 24 * 2 * np.pi)
    requests = random.poisson(demand * random.lognormal(0, 0.04, len(TIMES)))
    cpu = 6 + 0.04 * requests + random.normal(0, 1.2, len(TIMES))
    latency = (80 + 0.02 * requests) * random.lognormal(0, 0.03, len(TIMES))
    memory = 61 + random.normal(0, 0.15, len(TIMES))

    # Faults
    cpu += 20 * (host == "web-2") * during("2025-03-07T02:10", 50)  # a runaway process
    latency += 70 * (host == "web-3") * during("2025-03-11T14:20", 25)  # a slow disk
    cpu += 15 * (host == "web-1") * during("2025-03-13T09:20", 10)
    # Unusual, but harmless
    memory += 1.5 * (host == "web-1") * during("2025-03-06T11:00", 40)  # someone logs in
    latency -= 30 * (host == "web-2") * during("2025-03-10T16:00", 30)  # a run of cache hits
    cpu += 30 * (host == "web-3") * during("2025-03-09T04:00", 45)  # Sunday's backup

    return pl.DataFrame(
        {
            "time": TIMES.astype("datetime64[ms]"),
            "host": host,
            "requests": requests,
            "cpu": cpu.round(1),
            "memory": memory.round(1),
            "latency_ms": latency.round(1),
        }
    )


random = np.random.default_rng(0)
rows = pl.concat(server(host, random) for host in HOSTS).sort("time", "host")
is_today = pl.col("time") >= TODAY
for name, part in {"history.csv": rows.filter(~is_today), "today.csv": rows.filter(is_today)}.items():
    part.write_csv(name, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    print(f"{name}: {len(part):,} rows")
