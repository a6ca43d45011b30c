"""Settings of the detector that a command runs, and of what it prints."""

from typing import Annotated, Literal

from streammahal.settings import Settings, about


class ModelSettings(Settings, frozen=True):
    """Detector"""

    # None means "not given": a stored model then keeps its own value.
    alpha: Annotated[float, about("Share of normal records to flag. [0.001]", gt=0, lt=1)] | None = None
    metric: (
        Annotated[Literal["mahalanobis", "standardized", "euclidean"], about("The distance. [mahalanobis]")]
        | None
    ) = None
    textbook: Annotated[bool, about("No forgetting, no robustness, plain chi-square.")] | None = None
    halflife: Annotated[float, about("Rows after which a row has half its weight. [50000]", ge=1)] | None = (
        None
    )
    warmup: (
        Annotated[int, about("Rows to learn before the first verdict. [50, more if wide]", ge=0)] | None
    ) = None
    relearn_after: (
        Annotated[int, about("Flagged rows after which a lasting change is the new normal. [500]", ge=1)]
        | None
    ) = None
    freeze_after: Annotated[int, about("Stop learning after this many rows a model.", ge=0)] | None = None
    resolution: (
        Annotated[dict[str, float], about("A feature's smallest step that matters.", metavar="NAME=STEP,...")]
        | None
    ) = None
    direction: (
        Annotated[
            dict[str, Literal["up", "down"]],
            about("Features where only a rise, or a fall, matters.", metavar="NAME=up|down,..."),
        ]
        | None
    ) = None
    drift: Annotated[float, about("Extra standard deviations for wandering features. [0]", ge=0)] | None = (
        None
    )
    robust: Annotated[bool, about("Keep strange rows out of the model. [on]")] | None = None
    calibrate: Annotated[bool, about("Fit the threshold to the stream's tail. [on]")] | None = None
    smooth: Annotated[bool, about("Flag small lasting shifts too. [on]")] | None = None
    max_keys: Annotated[int, about("Most models to keep. [100000]", ge=1)] | None = None


class OutputSettings(Settings, frozen=True):
    """Output"""

    emit: Annotated[Literal["outliers", "all", "incidents"], about("What goes to stdout.")] = "outliers"


class DetectSettings(Settings, frozen=True):
    """Stored files"""

    model: Annotated[str, about("Resume from this model, and save to it.", metavar="FILE")] | None = None
    rejects: Annotated[str, about("Write bad records here, with reasons.", metavar="FILE")] | None = None
    report: Annotated[str, about("Write a self-contained page.", metavar="FILE.html")] | None = None
