"""Every option of a run. A run folder that predates an option takes its default from here."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from lct_tf.errors import InputError
from lct_tf.options import Options, option, options_of

CENTRAL = "central"


@dataclasses.dataclass(frozen=True)
class DataSettings(Options):
    """Data"""

    dataset: str = option(
        "digits",
        "A folder of images; an npz file; a folder of npz, IDX, CIFAR or LEAF files; or a name: "
        "digits, cifar10 or another of TFDS, femnist, pneumoniamnist, ... (see docs/data.md).",
    )
    labels: str | None = option(None, "A CSV, TSV or xlsx file with a row for each image.")
    image_size: int | None = option(
        None,
        "Crop and resize images to a square of this side. By default images up to 64 pixels "
        "keep their size, and others become 32x32.",
        at_least=1,
        at_most=512,
    )
    layout: str | None = option(
        None,
        "What the levels of folders name, apart from train, val and test: class, client/class, "
        "class/patient, client/*/class, ... By default it is worked out.",
    )
    label_case: str | None = option(
        None,
        "Whether Cat and cat are one class. By default they are; for single letters, say.",
        choices=("ignore", "respect"),
    )
    sheet: str | None = option(None, "The worksheet of --labels, if several hold tables.")
    file_column: str | None = option(None, "The heading of the file names, if it is unusual.")
    label_column: str | None = option(None, "The heading of the labels.")
    client_column: str | None = option(None, "The heading of the clients or sites, or none.")
    patient_column: str | None = option(None, "The heading of the patients' ids, or none.")
    split_column: str | None = option(None, "The heading of train, val and test, or none.")


@dataclasses.dataclass(frozen=True)
class SplitSettings(Options):
    """Splits"""

    test_fraction: float = option(
        0.2, "The share held out for testing where the data has no test split.", above=0, below=1
    )
    validation_fraction: float = option(
        0.0,
        "The share of the rest held out where it has no validation split; "
        "--keep=best and the vitfl partitions make that 0.1.",
        at_least=0,
        below=1,
    )
    resplit: bool = option(False, "Set aside the data's own splits, and draw new ones.")


@dataclasses.dataclass(frozen=True)
class PartitionSettings(Options):
    """Clients"""

    partition: str | None = option(
        None,
        "How examples are dealt to clients. By default natural where the data names its clients, "
        "else dirichlet.",
        choices=(
            "iid",
            "dirichlet",
            "natural",
            "classes",
            "quantity",
            "vitfl-1",
            "vitfl-2",
            "vitfl-3",
        ),
    )
    clients: int | None = option(
        None, "How many clients: 10 by default, or as many as the partition has.", at_least=1
    )
    beta: float = option(
        0.5, "For dirichlet and quantity: smaller is more skewed.", at_least=1e-9, at_most=10**9
    )
    classes_per_client: int = option(2, "For the classes partition.", at_least=1)
    label_noise: float = option(
        0.0, "The last client's share of wrong labels; the first has none.", at_least=0, at_most=1
    )
    image_noise: float = option(
        0.0, "The last client's blur and noise, up to 1; the first has none.", at_least=0, at_most=1
    )


@dataclasses.dataclass(frozen=True)
class ModelSettings(Options):
    """Model"""

    model: str = option("lct-1/1", "A name from `lct models`.")
    normalization: str = option(
        "batch", "What follows each convolution.", choices=("batch", "group")
    )
    dropout: float = option(0.1, "The rate in the encoders' MLPs.", at_least=0, below=1)


@dataclasses.dataclass(frozen=True)
class TrainingSettings(Options):
    """Training"""

    optimizer: str = option("adam", "The clients' optimizer.", choices=("adam", "sgd"))
    learning_rate: float = option(1e-3, "Its step size.", above=0)
    momentum: float = option(0.0, "For sgd.", at_least=0, below=1)
    batch_size: int = option(64, "The most examples in a step.", at_least=1, at_most=2**20)
    local_epochs: float = option(
        1.0, "Passes over a client's data in a round; may be a fraction.", above=0, at_most=1000
    )
    label_smoothing: float = option(
        0.1, "The share of each target that is spread over all classes.", at_least=0, below=1
    )
    class_weights: str | None = option(
        None, "balanced, or a weight for each class in their order (3,1). By default all are 1."
    )


@dataclasses.dataclass(frozen=True)
class ScoringSettings(Options):
    """Scores"""

    keep: str = option(
        "last",
        "The round whose model is scored and exported; best goes by balanced accuracy on the "
        "validation split.",
        choices=("last", "best"),
    )
    positive_class: str | None = option(
        None, "Of two classes, the one that sensitivity is about. The output names the default."
    )


@dataclasses.dataclass(frozen=True)
class MethodSettings(Options):
    """Method"""

    recipe: str = option(
        "paper", "A set of defaults; any flag that is given wins.", choices=("paper",)
    )
    algorithm: str = option("fedavg", "The federated method.")
    rounds: int = option(30, "How many rounds.", at_least=1, at_most=10**6)
    clients_per_round: str = option("10", "A number (10), or a range to draw one from (2-10).")
    seed: int = option(0, "Decides every random choice.", at_least=0, below=2**32)

    def __post_init__(self) -> None:
        super().__post_init__()
        fewest, most = self.cohort_sizes
        if not 1 <= fewest <= most:
            raise InputError(
                "--clients_per_round must be a number such as 10 or a rising range such as 2-10, "
                f"not {self.clients_per_round!r}."
            )

    @property
    def cohort_sizes(self) -> tuple[int, int]:
        match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", self.clients_per_round)
        return (int(match[1]), int(match[2] or match[1])) if match else (0, 0)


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
    runner: str = option("local", "Where clients train.", choices=("local",))
    workers: int | None = option(
        None, "Worker processes. By default one a core, or one a GPU.", at_least=1, at_most=1024
    )
    evaluate_every: int | None = option(
        None,
        "Rounds between evaluations. By default as often as costs a tenth of the training time. "
        "The last five rounds are always evaluated.",
        at_least=1,
    )
    max_int8_drop: float = option(
        0.05,
        "Fail if the int8 model's accuracy is further below the float model's than this.",
        at_least=0,
        at_most=1,
    )
    progress: bool = option(True, "Show progress on standard error.")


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


@dataclasses.dataclass(frozen=True)
class Settings:
    """All that decides a run's result."""

    data: DataSettings
    splits: SplitSettings
    partition: PartitionSettings
    model: ModelSettings
    training: TrainingSettings
    method: MethodSettings
    scoring: ScoringSettings

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> "Settings":
        if values.get("keep") == "best" or str(values.get("partition")).startswith("vitfl"):
            values = {"validation_fraction": 0.1, **values}
        return cls(
            DataSettings.pick(values),
            SplitSettings.pick(values),
            PartitionSettings.pick(values),
            ModelSettings.pick(values),
            TrainingSettings.pick(values),
            MethodSettings.pick(values),
            ScoringSettings.pick(values),
        )

    def values(self) -> dict[str, Any]:
        groups = dataclasses.asdict(self).values()
        return {name: value for group in groups for name, value in group.items()}

    @property
    def is_central(self) -> bool:
        return self.method.algorithm == CENTRAL

    @property
    def round_name(self) -> str:
        return "epoch" if self.is_central else "round"


# The options that each job takes.
_DATA = DataSettings, SplitSettings
_LEARNING = MethodSettings, TrainingSettings, ScoringSettings, Execution
FEDERATE_OPTIONS = options_of(*_DATA, PartitionSettings, ModelSettings, *_LEARNING)
TRAIN_OPTIONS = options_of(
    *(*_DATA, ModelSettings, CentralSettings, *_LEARNING),
    without=("algorithm", "rounds", "clients_per_round", "local_epochs", "runner"),
)
DATA_OPTIONS = options_of(*_DATA, PartitionSettings) + MethodSettings.only("seed")
MODEL_OPTIONS = options_of(ModelSettings, ShapeSettings)
EVALUATE_OPTIONS = options_of(MovedData, EvaluationSettings) + Execution.only("workers")
EXPORT_OPTIONS = options_of(MovedData) + Execution.only("workers", "max_int8_drop")
