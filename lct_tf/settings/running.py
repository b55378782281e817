"""Options that a run does not store: how a command goes about its work."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from lct_tf.errors import InputError
from lct_tf.options import Options, option

FORMATS = ("int8", "integer", "float16", "float32", "trainable")
CALIBRATIONS = ("minmax", "ema", "percentile", "omse")
SIMULATIONS = ("int8", "int4", "fq-vit")


@dataclasses.dataclass(frozen=True)
class Execution(Options):
    """Running"""

    out: str | None = option(
        None, "The run folder. By default one under runs/, named for the settings."
    )
    engine: str | None = option(
        None,
        "What turns the algorithm into a round: tff where it is installed, else direct.",
        choices=("tff", "direct"),
    )
    runner: str = option("local", "Where clients train.", choices=("local", "ray"))
    ray_address: str | None = option(
        None, "A Ray cluster's HOST:PORT, or auto. By default one is started on this machine."
    )
    workers: int | None = option(
        None, "Worker processes. By default one a core, or one a GPU.", at_least=1, at_most=1024
    )
    evaluate_every: int | None = option(
        None,
        "Rounds between evaluations. By default as often as costs a tenth of the training time. "
        "The last five rounds always are; in a comparison, the last.",
        at_least=1,
    )
    progress: bool = option(True, "Show progress on standard error.")


@dataclasses.dataclass(frozen=True)
class ExportSettings(Options):
    """Export"""

    format: str = option(
        "int8", "Formats to write beside int8, with commas: integer, float16, float32."
    )
    trainable: bool = option(False, "Also write a model that can be trained on the device.")
    calibration: str | None = option(
        None,
        "How int8 ranges follow from what clients measure. By default as last time, or minmax.",
        choices=CALIBRATIONS,
    )
    max_int8_drop: float = option(
        0.05,
        "Fail if an exported model's accuracy is further below the float model's than this.",
        at_least=0,
        at_most=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := self.formats - set(FORMATS):
            raise InputError(f"--format takes {', '.join(FORMATS[:-1])}, not {min(unknown)!r}.")

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> "ExportSettings":
        settings = super().pick(values)
        if values.get("head_only") and "trainable" in settings.formats:
            raise InputError("A --head_only model has no --trainable form.")
        return settings

    @property
    def formats(self) -> set[str]:
        listed = [name.strip() for name in self.format.split(",")]
        return {"int8", *listed, *["trainable"] * self.trainable}


@dataclasses.dataclass(frozen=True)
class CentralSettings(Options):
    """Length"""

    epochs: int | None = option(
        None, "Passes over the data. The recipe has a default.", at_least=1, at_most=10**6
    )


@dataclasses.dataclass(frozen=True)
class ShapeSettings(Options):
    """Input and output"""

    image_size: int = option(32, "The side of the images.", at_least=1, at_most=512)
    channels: int = option(3, "Their channels.", at_least=1, at_most=1024)
    classes: int = option(10, "How many classes.", at_least=2, at_most=10**5)


@dataclasses.dataclass(frozen=True)
class MovedData(Options):
    """Data"""

    dataset: str | None = option(None, "Where the run's data is now, if it has moved.")
    labels: str | None = option(None, "Where its spreadsheet is now.")


@dataclasses.dataclass(frozen=True)
class EvaluationSettings(Options):
    """Scores"""

    split: str = option("test", "The images to score on.", choices=("test", "validation"))
    simulate: str | None = option(
        None,
        "Score the float model as if it were quantized so. TFLite has kernels only for int8.",
        choices=SIMULATIONS,
    )


@dataclasses.dataclass(frozen=True)
class ComparisonSettings(Options):
    """Comparison"""

    seeds: int = option(3, "How many seeds, from --seed upwards.", at_least=1, at_most=1000)
    target: float | None = option(
        None,
        "The validation accuracy up to which rounds and bytes are counted. By default 0.95 of "
        "what the first setting ends with.",
        above=0,
        at_most=1,
    )


@dataclasses.dataclass(frozen=True)
class ReproductionSettings(Options):
    """Reproduction"""

    models: str | None = option(None, "Only these models, with commas.")
    datasets: str | None = option(None, "Only these datasets, with commas.")
    where: str | None = option(
        None, "Only the rows or columns whose headings have one of these phrases, with commas."
    )
    seeds: int | None = option(
        None, "Runs for each cell. By default as many as in the paper.", at_least=1, at_most=1000
    )
    short: bool = option(False, "Two rounds on a few images, to see that it works.")
    estimate: bool = option(False, "Print the cost and what is done so far, and train nothing.")
    data: str | None = option(
        None, "A folder with local copies of the datasets, under their names. Others are fetched."
    )
    out: str = option("runs/reproduce", "The folder of the results, and of the runs they share.")
