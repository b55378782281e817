"""What a recipe may know of a run, and the arithmetic of a training budget."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from lct_tf.errors import InputError
from lct_tf.options import plain_name
from lct_tf.settings import MethodSettings, ScheduleSettings

Table = dict[str, Any]  # The defaults, by option.

MOST_A_ROUND = 10
ROUND_SIZES = "local_fraction", "local_epochs"  # The options that say how much a round trains on.
_MOST_VIEWS, _MOST_BYTES_OF_VIEWS = 100_000, 400 * 10**6


class RunFacts(NamedTuple):
    dataset_name: str
    images: int  # For training.
    has_colour: bool
    clients: int
    is_central: bool
    given: Mapping[str, Any]
    starts_from: Literal["", "run", "checkpoint"] = ""  # A run that began at one counts as one.
    image_bytes: int = 1
    has_pretrained_teacher: bool = False
    classes: int = 10

    def is_named(self, *starts: str) -> bool:
        return plain_name(self.dataset_name).startswith(starts)

    def cohort(self, most: int = MOST_A_ROUND) -> int:
        if "clients_per_round" in self.given:
            return sum(MethodSettings.pick(self.given).cohort_sizes) // 2
        return min(self.clients, most)

    def held_by(self, cohort: int) -> float:
        """Returns how many training images that many clients hold, on average."""
        return self.images * cohort / self.clients

    @property
    def has_fixed_length(self) -> bool:
        """A run that can be extended must train alike, whatever length it was first given."""
        return ScheduleSettings(schedule=self.given.get("schedule", "cosine")).ends_at_zero

    @property
    def can_freeze(self) -> bool:
        """Tells whether the last rounds may train with fixed BatchNorm statistics."""
        return self.has_fixed_length and self.given.get("client_runtime") != "litert"

    @property
    def label_smoothing(self) -> float:
        """Smoothing gives all confident answers the same odds, by which two classes are ranked."""
        return 0.1 if self.classes > 2 else 0.0


def rounded(share: float) -> float:
    return float(f"{share:.3g}")


def distilling(facts: RunFacts, passes: int) -> Table:
    """The student learns from views that the teacher has seen, and so must not change them."""
    most = min(_MOST_VIEWS, _MOST_BYTES_OF_VIEWS // facts.image_bytes) // facts.images
    is_wanted = facts.has_pretrained_teacher or facts.given.get("unlabelled")
    if facts.given.get("algorithm") != "distill" or not facts.given.get("teacher_views", is_wanted):
        return {}
    return {"teacher_views": max(min(passes, most), 1), "shift": 0.0, "mirror": False, "alpha": 0.0}


def fitted_length(table: Table, facts: RunFacts) -> Table:
    """Returns the number of rounds that fits `--examples`, or their size if the number is given."""
    given, method = facts.given, MethodSettings.pick({**table, **facts.given})
    if not (examples := method.examples):
        return {}
    held = facts.held_by(sum(method.cohort_sizes) // 2)
    size = held * method.local_fraction * {"local_epochs": 1, **table, **given}["local_epochs"]
    solving = method.rounds - method.training_rounds + method.solve_first
    if 0.97 * examples <= size * (rounds := method.rounds - solving) <= examples:
        return {}
    has_fixed_size = facts.is_central or given.keys() & ROUND_SIZES
    length: Table = {}
    if "rounds" not in given and not method.only_solves:
        if has_fixed_size and examples < size:
            raise InputError(f"--examples={examples} is less than one round's {round(size):,}.")
        if has_fixed_size:
            return {"rounds": math.floor(examples / size) + solving}
        rounds = math.ceil(examples / (min(size, held) if method.sends_gradients else size))
        length["rounds"] = rounds + solving
    passes = 0.99 * examples / held / max(rounds, 1)
    is_fixed = has_fixed_size or not rounds
    if is_fixed or (method.sends_gradients and passes > 1):
        most = round(rounds * (size if is_fixed else held))
        raise InputError(
            f"--examples={examples} does not fit the run's length, which allows {most:,}. "
            f"Leave out --examples, or the flag that sets the length."
        )
    return length | {
        "local_fraction": rounded(min(passes, 1)),
        "local_epochs": rounded(max(passes, 1)),
    }
