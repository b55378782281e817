"""Declares the options that a run does not store, such as workers and export formats."""

import dataclasses

from lct_tf.errors import InputError
from lct_tf.options import Options, option
from lct_tf.settings.data import DataSettings

FORMATS = ("int8", "integer", "float16", "float32", "trainable")
CALIBRATIONS = ("minmax", "ema", "percentile", "omse")
SIMULATIONS = ("int8", "int4", "fq-vit")


@dataclasses.dataclass(frozen=True)
class Execution(Options):
    """Running"""

    out: str | None = option(
        None, "The run folder. By default it is under runs/, named for the settings."
    )
    engine: str | None = option(
        None,
        "The engine that compiles rounds. The default is tff if it is installed, else direct.",
        choices=("tff", "direct"),
    )
    runner: str = option(
        "local", "Train clients in local processes, or on Ray.", choices=("local", "ray")
    )
    ray_address: str | None = option(
        None, "A Ray cluster's HOST:PORT, or auto. By default one is started on this machine."
    )
    workers: int | None = option(
        None, "Worker processes. The default is one per core or per GPU.", at_least=1, at_most=1024
    )
    evaluate_every: int | None = option(
        None,
        "Rounds between evaluations. By default they take a tenth of the training time. "
        "The last five rounds are always evaluated; in a comparison, only the last.",
        at_least=1,
    )
    tensorboard: bool = option(False, "Write each round's numbers to the run's tensorboard/.")
    progress: bool = option(True, "Show progress on standard error.")


@dataclasses.dataclass(frozen=True)
class RuleSettings(Options):
    """Answers"""

    min_sensitivity: float | None = option(
        None,
        "Of two classes, choose the threshold that gives this sensitivity on validation images. "
        "Later exports keep it; 0 takes it back.",
        at_least=0,
        below=1,
    )
    min_specificity: float | None = option(
        None, "The same for the specificity.", at_least=0, below=1
    )
    min_confidence: float | None = option(
        None,
        "An answer with a lower probability is unsure. The default is the last export's, or 0.7.",
        at_least=0,
        below=1,
    )
    unfamiliar_share: float | None = option(
        None,
        "The share of validation images that may count as unlike the training images; 0 turns "
        "that test off. The default is the last export's, or 0.02.",
        at_least=0,
        at_most=0.5,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_sensitivity and self.min_specificity:
            raise InputError(
                "--min_sensitivity cannot go with --min_specificity: one threshold sets both."
            )


@dataclasses.dataclass(frozen=True)
class ExportSettings(RuleSettings):
    """Export"""

    format: str = option("int8", "Also export these formats: integer,float16,float32.")
    trainable: bool = option(False, "Also write a model that can be trained on the device.")
    int8_calibration: str | None = option(
        None,
        "How int8 activation ranges are calibrated. The default is the last export's, or minmax.",
        choices=CALIBRATIONS,
    )
    max_int8_drop: float = option(
        0.01,
        "How far an export's accuracy may be from the float model's. The int8 file keeps layers in "
        "float until it is that close, and any other format is refused.",
        at_least=0,
        at_most=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := self.formats - set(FORMATS):
            raise InputError(f"--format takes {', '.join(FORMATS[:-1])}, not {min(unknown)!r}.")

    @property
    def formats(self) -> set[str]:
        listed = [name.strip() for name in self.format.split(",")]
        return {"int8", *listed, *["trainable"] * self.trainable}


@dataclasses.dataclass(frozen=True)
class PersonalExport(Options):
    """Export"""

    client: str | None = option(
        None, "Also export this client's personal model, of a personalized algorithm."
    )


@dataclasses.dataclass(frozen=True)
class CentralSettings(Options):
    """Length"""

    epochs: int | None = option(
        None, "Number of training epochs. The recipe has a default.", at_least=1, at_most=10**6
    )


@dataclasses.dataclass(frozen=True)
class ShapeSettings(Options):
    """Input and output"""

    image_size: int = option(32, "Side of the input images, in pixels.", at_least=1, at_most=512)
    channels: int = option(3, "Number of input channels.", at_least=1, at_most=1024)
    classes: int = option(10, "Number of classes.", at_least=2, at_most=10**5)


@dataclasses.dataclass(frozen=True)
class MovedData(Options):
    """Data"""

    dataset: str | None = option(None, "Where the run's data is now, if it has moved.")
    labels: str | None = option(None, "The label file of any new data, or where the run's is now.")
    partition_file: str | None = option(None, "Where that file of the run is now, if it has moved.")
    group_column: str | None = option(None, "Also give scores for each value in this column.")

    def applied_to(self, data: DataSettings) -> DataSettings:
        moved = {name: given for name, given in vars(self).items() if given}
        return dataclasses.replace(data, **moved)


@dataclasses.dataclass(frozen=True)
class EvaluationSettings(Options):
    """Evaluation"""

    split: str = option("test", "The split to evaluate on.", choices=("test", "validation"))
    simulate: str | None = option(
        None, "Simulate this quantization in float. TFLite runs only int8.", choices=SIMULATIONS
    )
    new_data: str | None = option(
        None, "Score on these labelled images, which are read as a --dataset is, with any --labels."
    )
    model_file: str | None = option(None, "A .tflite file to score on --new_data.")
    against: str | None = option(
        None, "A second run or .tflite file. Gives the paired difference on --new_data."
    )
    out: str | None = option(
        None, "A folder for a report, a gallery of the mistakes and each image's prediction."
    )


@dataclasses.dataclass(frozen=True)
class PredictionSettings(Options):
    """Output"""

    csv: str | None = option(None, "Also write every class's probability to this .csv file.")


@dataclasses.dataclass(frozen=True)
class ComparisonSettings(Options):
    """Comparison"""

    seeds: int = option(3, "Number of seeds, from --seed upwards.", at_least=1, at_most=1000)
    spread: str = option(
        "interval",
        "What ± means in the tables: a 95% interval of the mean, or the standard deviation.",
        choices=("interval", "sd"),
    )
    target: float | None = option(
        None,
        "Count rounds and bytes up to this validation accuracy. The default is 0.95 of the "
        "first setting's final accuracy.",
        above=0,
        at_most=1,
    )


@dataclasses.dataclass(frozen=True)
class ReproductionSettings(Options):
    """Reproduction"""

    models: str | None = option(None, "Run only these models (comma-separated).")
    datasets: str | None = option(None, "Run only these datasets (comma-separated).")
    where: str | None = option(
        None, "Run only rows or columns with one of these comma-separated phrases in the heading."
    )
    seeds: int | None = option(
        None, "Runs per cell. The default is the paper's number.", at_least=1, at_most=1000
    )
    short: bool = option(False, "Run a smoke test of two rounds on a few images.")
    estimate: bool = option(False, "Print the cost and what is done so far, and train nothing.")
    data: str | None = option(
        None, "A folder with local copies of the datasets, under their names. Others are fetched."
    )
    out: str = option("runs/reproduce", "The folder of the results, and of the runs they share.")
