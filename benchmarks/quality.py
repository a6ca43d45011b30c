"""Detection quality, and what each mechanism adds: python -m benchmarks.quality DATA.

DATA is as benchmarks/labelled.py describes. Every row is scored before it is learned.
"""

import sys
import tomllib
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.labelled import Labelled, streams, suites
from streammahal import Detector, Stream
from streammahal.estimators.rules import MECHANISMS
from streammahal.experiments.metrics import measure
from streammahal.experiments.simulated import simulate
from tests import oracle

PROFILES = Path(__file__).parent.parent / "configs"


def figures(stream: Labelled, settings: dict) -> list[float]:
    """Average precision, F1, false-alarm rate and the share of events caught."""
    verdicts = Detector(**settings).process(stream.values)
    labels = np.where(np.arange(len(verdicts)) >= stream.start, stream.anomalous, np.nan)
    found, _ = measure(Stream("", (), stream.values, labels), verdicts.score, verdicts.is_outlier)
    caught = found.events_caught / found.events if found.events else None
    return list(np.array([found.average_precision, found.f1, found.false_alarm_rate, caught], float))


def top_cause_is_right(stream: Labelled) -> float:
    detector = Detector()
    detector.process(stream.values[: stream.start])
    rows = np.flatnonzero(stream.causes.any(axis=1))
    tops = [detector.explain_one(dict(enumerate(stream.values[row])))[0].feature for row in rows]
    return stream.causes[rows, tops].mean()


def frozen_and_pooled(suite: list[Labelled], settings: dict) -> str:
    """SKAB's leaderboard protocol: learn each file's first rows, freeze, and pool the counts."""
    flags = [
        Detector(**settings, freeze_after=each.start).process(each.values).is_outlier[each.start :]
        for each in suite
    ]
    flagged, truth = np.concatenate(flags), np.concatenate([each.anomalous[each.start :] for each in suite])
    f1 = 2 * (flagged & truth).sum() / (flagged.sum() + truth.sum())
    return f"F1 {f1:.3f} at {flagged[~truth].mean():.1%} false alarms"


def simulated(settings: dict) -> list[float]:
    """The share of anomalous rows flagged in two kinds of trouble that the public suites lack."""
    shares = []
    for seed in range(20):
        cluster = simulate("contamination", seed)
        flagged = Detector(**settings).process(cluster.values).is_outlier
        sensors = oracle.autocorrelated(2300, 1, 0.95, seed) + 0.3 * oracle.normal(2300, 6, seed + 100)
        sensors[2000:, 0] += 0.6
        offset = Detector(**settings).process(sensors).is_outlier[2000:]
        shares.append([flagged[100:][cluster.labels[100:] == 1].mean(), offset.mean()])
    return list(np.mean(shares, axis=0))


def main(data: Path) -> None:
    loaded = {suite.name: list(streams(suite)) for suite in suites(data)}

    def means(settings: dict) -> list[np.ndarray]:
        return [np.nanmean([figures(each, settings) for each in suite], axis=0) for suite in loaded.values()]

    def print_row(name: str, settings: dict) -> None:
        cells = [f"{ap:.2f} / {f1:.2f} / {far:.1%}" for ap, f1, far, _ in means(settings)]
        print("|", " | ".join([name, *cells, *(f"{share:.0%}" for share in simulated(settings))]), "|")

    print(
        "| Suite | Average precision | F1 | False alarms | Events caught | Top cause right |\n"
        + "|---" * 6
        + "|"
    )
    for (name, suite), (ap, f1, far, caught) in zip(loaded.items(), means({}), strict=True):
        cause = "" if suite[0].causes is None else f"{np.mean([*map(top_cause_is_right, suite)]):.1%}"
        print(f"| {name} | {ap:.3f} | {f1:.3f} | {far:.1%} | {caught:.0%} | {cause} |")

    columns = ["Detector", *loaded, "Cluster", "Offset"]
    print("\n|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    print_row("Default", {})
    print_row("Textbook", Detector.TEXTBOOK)
    print_row("Without `robust`", {"robust": False})
    for mechanism in MECHANISMS:
        with patch.dict(MECHANISMS, {mechanism: False}):
            print_row(f"Without `{mechanism}`", {})
    plant = tomllib.loads((PROFILES / "plant.toml").read_text())
    if "skab" in loaded:
        for name, settings in ("the default", {}), ("configs/plant.toml", plant):
            print(f"\nskab, frozen and pooled, {name}: {frozen_and_pooled(loaded['skab'], settings)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
