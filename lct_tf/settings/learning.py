"""Declares the options for the model, its training and its selection."""

import dataclasses
import math
import re

from lct_tf.errors import InputError
from lct_tf.options import Options, listed_names, option
from lct_tf.settings.algorithms import ALGORITHMS, with_trait

FINAL_ROUNDS = 5  # The paper scores a run by the median of its last five rounds.
MOST_GROUPS = 30
LOCAL_OPTIMIZER = "optimizer", "learning_rate", "momentum", "weight_decay", "grad_clip_norm"
MOST_SITES = 50  # With more clients, each gets only an accuracy, and none can be held out.


@dataclasses.dataclass(frozen=True)
class ModelSettings(Options):
    """Model"""

    model: str = option(
        "lct-1/1",
        "One of `lct models`, a checkpoint's folder or Hugging Face name, or file.py:function.",
    )
    normalization: str = option(
        "batch", "Use BatchNorm or GroupNorm after convolutions.", choices=("batch", "group")
    )
    dropout: float = option(0.1, "Dropout rate in the encoders' MLPs.", at_least=0, below=1)
    heads: int = option(
        4, "Attention heads per encoder, unless the model fixes them.", at_least=1, at_most=128
    )
    head_only: bool = option(False, "Freeze the backbone and train only the last layer.")
    backbone: str | None = option(
        None,
        "The pre-trained tokenizer of --recipe=photos: tiny (its default), small or medium, which "
        "are downloaded; or a MobileNet's TFLite file.",
    )


@dataclasses.dataclass(frozen=True)
class StartSettings(Options):
    """Starting from a trained model"""

    start: str | None = option(
        None, "Warm-start from the model in this run folder. It may gain or lose classes."
    )
    prune_share: float = option(
        0.0, "First prune this fraction of each encoder's heads and MLP units.", at_least=0, below=1
    )
    importance: str = option(
        "l1", "The importance score for pruning.", choices=("l1", "l2", "taylor", "random")
    )


@dataclasses.dataclass(frozen=True)
class AlgorithmSettings(Options):
    """Algorithms"""

    algorithm_options: str | None = option(
        None, "The options of --algorithm, which its build function declares: alpha=0.1,steps=2."
    )
    server_momentum: float = option(
        0.7, "Momentum of fedavgm, fedadam, fedsgd and muon.", at_least=0, below=1
    )
    server_learning_rate: float = option(0.01, "Server learning rate of fedadam and muon.", above=0)
    mu: float = option(0.01, "Weight of the proximal term in fedprox.", at_least=0)
    prune_every: int = option(10, "Rounds between fedrev's prunings.", at_least=1, at_most=10**6)
    prune_sigmas: float = option(
        1.0, "fedrev prunes heads this many standard deviations below the mean score.", at_least=0
    )
    alpha: float = option(0.5, "Weight of the hard-label loss in distill.", at_least=0, at_most=1)
    temperature: float = option(2.0, "Softmax temperature in distill.", above=0)
    mentor: str = option("lct-1/1", "Each client's private mentor model in fedkd.")
    svd_share: float = option(
        0.25, "Fraction of an update's singular values that fedkd sends.", above=0, at_most=1
    )


@dataclasses.dataclass(frozen=True)
class TrainingSettings(AlgorithmSettings):
    """Training"""

    optimizer: str = option(
        "adam",
        "The clients' optimizer. adamw is adam with a --weight_decay of 0.05, and muon is for "
        "lct train.",
        choices=("adam", "adamw", "sgd", "muon"),
    )
    momentum: float = option(0.0, "Momentum of the sgd or muon optimizer.", at_least=0, below=1)
    weight_decay: float = option(0.0, "Decoupled weight decay on kernels.", at_least=0)
    grad_clip_norm: float = option(
        0.0, "Gradient clipping: the largest norm, or 0 for none.", at_least=0
    )
    batch_size: int = option(
        64, "Local batch size (an upper bound: batches are evened out).", at_least=1, at_most=2**20
    )
    local_epochs: float = option(
        1.0, "Local epochs per round, which may be a fraction.", above=0, at_most=1000
    )
    label_smoothing: float = option(0.1, "Amount of label smoothing.", at_least=0, below=1)
    prior_shift: bool = option(False, "Use logit adjustment for label skew, as in FedLC.")
    shift: float = option(
        0.0,
        "Augment by random translation, up to this fraction of a side.",
        at_least=0,
        at_most=0.5,
    )
    mirror: bool = option(False, "Augment by random horizontal flips.")
    rotate: float = option(
        0.0, "Augment by random rotation, up to this many degrees.", at_least=0, at_most=180
    )
    zoom: float = option(
        0.0, "Augment by random zoom, up to this fraction.", at_least=0, at_most=0.5
    )
    class_weights: str | None = option(
        None, "Weight the loss by class: balanced, or a number per class (3,1). The default is 1."
    )
    frozen_rounds: int = option(
        0, "Freeze BatchNorm statistics and disable dropout in this many last rounds.", at_least=0
    )
    qat_rounds: int = option(
        0, "Use quantization-aware training in this many last rounds.", at_least=0
    )
    qat_bits: int = option(
        8, "Bit width of quantization-aware training. The export stays int8.", at_least=2, at_most=8
    )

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

    learning_rate: float = option(1e-3, "The clients' learning rate.", above=0)
    schedule: str = option(
        "constant",
        "Learning rate schedule over rounds. trapezoid holds the rate for 40% of them, and then "
        "lowers it evenly. A run with that or cosine cannot be extended.",
        choices=("constant", "cosine", "step", "trapezoid"),
    )
    decay_every: int = option(30, "Rounds between halvings in the step schedule.", at_least=1)
    warmup_rounds: int = option(0, "Rounds of linear learning rate warm-up.", at_least=0)

    @property
    def ends_at_zero(self) -> bool:
        return self.schedule in ("cosine", "trapezoid")

    def rate(self, round_number: int, rounds: int) -> float:
        if round_number <= self.warmup_rounds:
            return self.learning_rate * round_number / (self.warmup_rounds + 1)
        done = round_number - self.warmup_rounds - 1
        if self.schedule == "cosine":
            angle = math.pi * done / max(rounds - self.warmup_rounds, 1)
            return self.learning_rate * (1 + math.cos(angle)) / 2
        if self.schedule == "trapezoid":
            return self.learning_rate * min((rounds - round_number + 1) / (0.6 * rounds), 1)
        return self.learning_rate * 0.5 ** (done // self.decay_every * (self.schedule == "step"))


@dataclasses.dataclass(frozen=True)
class ExtraDataSettings(Options):
    """Teachers and extra data"""

    teacher: str | None = option(
        None,
        "The teacher for distill: a run folder, a checkpoint, or a backbone as for --backbone.",
    )
    teacher_views: int = option(
        0,
        "How many crops and mix-ups the teacher answers about for each labelled image. The student "
        "trains on those very views. With 0, the teacher sees each image once, as it is.",
        at_least=0,
        at_most=1000,
    )
    unlabelled: str | None = option(
        None, "A folder of images without labels, dealt out to the clients, to make views of too."
    )
    shared_fraction: float = option(
        0.0, "Each client shares this fraction of its images (FedAvg-Share).", at_least=0, at_most=1
    )
    top_up: int = option(
        0,
        "Top up each client to this many images with samples from a VAE.",
        at_least=0,
        at_most=10**5,
    )
    top_up_below: float = option(
        0.0,
        "Below this training accuracy, a client gets all --top_up samples.",
        at_least=0,
        at_most=1,
    )
    vae_rounds: int = option(30, "Rounds that train the VAE first.", at_least=1, at_most=10**6)


@dataclasses.dataclass(frozen=True)
class ScoringSettings(Options):
    """Evaluation"""

    keep: str = option(
        "last",
        "Which round's model to score and export. By balanced validation accuracy, best takes "
        "any round, and better takes the last unless the first beats it.",
        choices=("last", "best", "better"),
    )
    positive_class: str | None = option(
        None, "The positive one of two classes, for sensitivity. The output names the default."
    )
    personalize: int = option(
        0, "Rounds of local fine-tuning, compared with training alone.", at_least=0, at_most=10**4
    )
    groups: str | None = option(
        None,
        "The values of --group_column to score, such as F,M or the bands 0-40,40-120. Real sites "
        "need them. Otherwise the default is to find them.",
    )
    held_out_sites: bool = option(
        False, "Also train without each site in turn, and score on all of that site's images."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.group_names) > MOST_GROUPS:
            raise InputError(f"--groups takes at most {MOST_GROUPS} names.")

    @property
    def group_names(self) -> list[str]:
        return listed_names(self.groups, "--groups", "F,M") if self.groups else []

    @property
    def is_selective(self) -> bool:
        return self.keep != "last"


@dataclasses.dataclass(frozen=True)
class MethodSettings(Options):
    """Method"""

    recipe: str = option(
        "fast",
        "A table of defaults, each of which its own flag overrides. photos starts from a "
        "pre-trained network, and is the default for a folder of photographs.",
        choices=("fast", "fast-1", "paper", "photos"),
    )
    algorithm: str = option("fedavg", f"One of {', '.join(ALGORITHMS)}; or file.py:function.")
    examples: int | None = option(
        None,
        "The training budget: how many examples are seen, over all rounds and clients. The rounds "
        "follow from it. The default follows from the size of the data.",
        at_least=1,
        at_most=10**12,
    )
    rounds: int = option(30, "Number of communication rounds.", at_least=1, at_most=10**6)
    clients_per_round: str = option("10", "Cohort size (10), or a range to draw it from (2-10).")
    solve_head: bool = option(
        False, "In the last round, solve the last layer in closed form (LDA) from clients' sums."
    )
    solve_first: bool = option(False, "Solve the last layer in the first round, before training.")
    local_fraction: float = option(
        1.0, "Each round, a client trains on this fraction of its images.", above=0, at_most=1
    )
    first_round_images: str | None = option(
        None, "In round 1, each client trains on a number of its images from this range (150-500)."
    )
    client_runtime: str = option(
        "tensorflow",
        "The runtime that clients train in. litert runs the trainable file, as a phone would.",
        choices=("tensorflow", "litert"),
    )
    seed: int = option(0, "Seed of every random choice.", at_least=0, below=2**32)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "clients_per_round", "first_round_images":
            fewest, most = _range(given := getattr(self, name) or "1")
            if not 1 <= fewest <= most:
                raise InputError(
                    f"--{name} must be a number such as 10 or a rising range such as 2-10, "
                    f"not {given!r}."
                )

    @property
    def training_rounds(self) -> int:
        return self.rounds - (self.solve_head and self.rounds > 1)

    @property
    def sends_gradients(self) -> bool:
        return self.algorithm in with_trait("gradient")

    @property
    def only_solves(self) -> bool:
        return self.solve_first and self.rounds == 1

    @property
    def cohort_sizes(self) -> tuple[int, int]:
        return _range(self.clients_per_round)

    @property
    def first_round_sizes(self) -> tuple[int, int] | None:
        return _range(self.first_round_images) if self.first_round_images else None


def _range(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", text)
    return (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
