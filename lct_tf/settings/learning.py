"""The model, and how it is trained and chosen."""

import dataclasses
import math
import re

from lct_tf.errors import InputError
from lct_tf.options import Options, option

FINAL_ROUNDS = 5  # The paper scores a run by the median of its last five rounds.
ALGORITHMS = (
    "fedavg",
    "fedprox",
    "fedavgm",
    "fedadam",
    "scaffold",
    "cwt",
    "fedrev",
    "distill",
    "fedkd",
)


@dataclasses.dataclass(frozen=True)
class ModelSettings(Options):
    """Model"""

    model: str = option(
        "lct-1/1",
        "A name from `lct models`; a pre-trained model's folder, or its name on Hugging Face; "
        "or file.py:function.",
    )
    normalization: str = option(
        "batch", "What follows each convolution.", choices=("batch", "group")
    )
    dropout: float = option(0.1, "The rate in the encoders' MLPs.", at_least=0, below=1)
    heads: int = option(
        4,
        "Attention heads in each encoder, where the model leaves that open.",
        at_least=1,
        at_most=128,
    )
    head_only: bool = option(False, "Train only the last layer, as suits a pre-trained model.")


@dataclasses.dataclass(frozen=True)
class StartSettings(Options):
    """Starting from a trained model"""

    start: str | None = option(
        None, "The folder of a run whose model this one goes on from. New classes get a new head."
    )
    prune_share: float = option(
        0.0, "First cut this share of each encoder's heads and MLP units.", at_least=0, below=1
    )
    importance: str = option(
        "l1", "What decides which are cut.", choices=("l1", "l2", "taylor", "random")
    )


@dataclasses.dataclass(frozen=True)
class AlgorithmSettings(Options):
    """Algorithms"""

    server_momentum: float = option(0.7, "For fedavgm and fedadam.", at_least=0, below=1)
    server_learning_rate: float = option(0.01, "For fedadam.", above=0)
    mu: float = option(0.01, "For fedprox: the pull towards the global model.", at_least=0)
    prune_every: int = option(10, "For fedrev: rounds between prunings.", at_least=1, at_most=10**6)
    prune_sigmas: float = option(
        1.0, "For fedrev: heads this many deviations below the mean score go.", at_least=0
    )
    alpha: float = option(0.5, "For distill: the labels' share of the loss.", at_least=0, at_most=1)
    temperature: float = option(2.0, "For distill.", above=0)
    mentor: str = option("lct-1/1", "For fedkd: each client's private model.")
    svd_share: float = option(
        0.25, "For fedkd: the share of an update's rank that is sent.", above=0, at_most=1
    )


@dataclasses.dataclass(frozen=True)
class TrainingSettings(AlgorithmSettings):
    """Training"""

    optimizer: str = option(
        "adam",
        "The clients' optimizer. adamw is adam with a --weight_decay of 0.05.",
        choices=("adam", "adamw", "sgd"),
    )
    momentum: float = option(0.0, "For sgd.", at_least=0, below=1)
    weight_decay: float = option(
        0.0, "Each step shrinks the kernels by this times the learning rate.", at_least=0
    )
    clip_norm: float = option(0.0, "The largest norm of a gradient; 0 is no limit.", at_least=0)
    batch_size: int = option(64, "The most examples in a step.", at_least=1, at_most=2**20)
    local_epochs: float = option(
        1.0, "Passes over a client's data in a round; may be a fraction.", above=0, at_most=1000
    )
    label_smoothing: float = option(
        0.1, "The share of each target that is spread over all classes.", at_least=0, below=1
    )
    prior_shift: bool = option(
        False, "Shift a client's logits by its skew in classes while it trains."
    )
    shift: float = option(
        0.0, "Move each image at random, by up to this share of its side.", at_least=0, at_most=0.5
    )
    mirror: bool = option(False, "Mirror half of the images, left to right.")
    rotate: float = option(
        0.0, "Turn each image at random, by up to this many degrees.", at_least=0, at_most=180
    )
    zoom: float = option(
        0.0, "Scale each image at random, by up to this share.", at_least=0, at_most=0.5
    )
    class_weights: str | None = option(
        None, "balanced, or a weight for each class in their order (3,1). By default all are 1."
    )
    frozen_rounds: int = option(
        0,
        "In this many last rounds, train the model as it will be run: with BatchNorm's global "
        "statistics, and without dropout.",
        at_least=0,
    )
    qat_rounds: int = option(
        0,
        "In this many last rounds, train with weights and activations rounded.",
        at_least=0,
    )
    qat_bits: int = option(8, "To how many bits. The export stays int8.", at_least=2, at_most=8)

    def __post_init__(self) -> None:
        super().__post_init__()
        weights = self.listed_class_weights
        is_usable = any(weights) and all(0 <= weight < math.inf for weight in weights)
        if self.class_weights not in (None, "balanced") and not is_usable:
            raise InputError(
                f"--class_weights must be balanced, or numbers such as 3,1; "
                f"not {self.class_weights!r}."
            )

    @property
    def listed_class_weights(self) -> list[float]:
        try:
            return [float(part) for part in str(self.class_weights).split(",")]
        except ValueError:
            return []


@dataclasses.dataclass(frozen=True)
class ScheduleSettings(Options):
    """Training"""

    learning_rate: float = option(1e-3, "The clients' step size.", above=0)
    schedule: str = option(
        "constant",
        "How it changes from round to round. A run with cosine cannot be extended.",
        choices=("constant", "cosine", "step"),
    )
    decay_every: int = option(30, "For step: rounds between halvings.", at_least=1)
    warmup_rounds: int = option(0, "Rounds over which it first rises from near zero.", at_least=0)

    def rate(self, round_number: int, rounds: int) -> float:
        if round_number <= self.warmup_rounds:
            return self.learning_rate * round_number / (self.warmup_rounds + 1)
        done = round_number - self.warmup_rounds - 1
        if self.schedule == "cosine":
            return (
                self.learning_rate
                * (1 + math.cos(math.pi * done / (rounds - self.warmup_rounds)))
                / 2
            )
        return self.learning_rate * 0.5 ** (done // self.decay_every * (self.schedule == "step"))


@dataclasses.dataclass(frozen=True)
class ExtraDataSettings(Options):
    """Help for clients"""

    teacher: str | None = option(
        None, "For distill: the folder of an earlier run; in a simulation also a pre-trained model."
    )
    shared_fraction: float = option(
        0.0,
        "FedAvg-Share: each client gives this share of its images to all.",
        at_least=0,
        at_most=1,
    )
    top_up: int = option(
        0, "A VAE generates images for a client with fewer than this.", at_least=0, at_most=10**5
    )
    top_up_below: float = option(
        0.0,
        "A client whose training accuracy was below this gets all --top_up generated images.",
        at_least=0,
        at_most=1,
    )
    vae_rounds: int = option(30, "Rounds that train the VAE first.", at_least=1, at_most=10**6)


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
    personalize: int = option(
        0,
        "Then fine-tune at each client for this many rounds, and compare with training alone.",
        at_least=0,
        at_most=10**4,
    )


@dataclasses.dataclass(frozen=True)
class MethodSettings(Options):
    """Method"""

    recipe: str = option(
        "fast", "A set of defaults; any flag that is given wins.", choices=("fast", "paper")
    )
    algorithm: str = option("fedavg", f"One of {', '.join(ALGORITHMS)}; or file.py:function.")
    rounds: int = option(30, "How many rounds.", at_least=1, at_most=10**6)
    clients_per_round: str = option("10", "A number (10), or a range to draw one from (2-10).")
    solve_head: bool = option(
        False, "Spend the last round on solving the last layer from sums that all clients send."
    )
    client_runtime: str = option(
        "tensorflow",
        "What clients train in. litert runs the trainable file, as a phone would.",
        choices=("tensorflow", "litert"),
    )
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
    def training_rounds(self) -> int:
        return self.rounds - (self.solve_head and self.rounds > 1)

    @property
    def cohort_sizes(self) -> tuple[int, int]:
        match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", self.clients_per_round)
        return (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
