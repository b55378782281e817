"""Wall time to 70% on CIFAR-10 at 10 clients and beta 0.1, from each program's start.

Ours runs its default recipe on 600,000 examples, and Flower the paper's model and recipe.
"""

import contextlib
import sys
import time
from pathlib import Path

from benchmarks.simulators.launching import figures_of
from benchmarks.simulators.load import Load, write_clients
from lct_tf.configuration.resolving import configure

_GOAL = 0.7


def run(current: str, cifar10: str, minutes: float, scratch: Path) -> None:
    options = {"dataset": cifar10, "beta": 0.1, "recipe": "paper"}
    paper = configure(options)[0].settings
    load = Load(
        str(scratch / "race.npz"),
        paper.training.batch_size,
        rounds=paper.method.rounds,
        local_epochs=round(paper.training.local_epochs),
        learning_rate=paper.schedule.learning_rate,
        label_smoothing=paper.training.label_smoothing,
        is_race=True,
    )
    write_clients(load.path, 10, None, options)
    _follow("lct-tf", sys.executable, "our_recipe", load, minutes)
    ends, accuracy = _follow("Flower", current, "tuned_flower", load, minutes)
    if ends and accuracy < _GOAL:
        hours = ends[-1] / len(ends) * load.rounds / 3600
        print(f"Flower, extrapolated: the paper's {load.rounds} rounds take {hours:.1f} hours")


def _follow(
    title: str, python: str, module: str, load: Load, minutes: float
) -> tuple[list[float], float]:
    """Prints each score until the goal. Returns the seconds to each, and the last of them."""
    started, accuracy = time.perf_counter(), 0.0
    ends: list[float] = []
    with contextlib.closing(figures_of(python, module, load, 60 * minutes)) as scores:
        for accuracy in scores:
            ends.append(time.perf_counter() - started)
            print(f"{title}: {accuracy:.2%} after {ends[-1]:.0f} s", flush=True)
            next_end = ends[-1] + ends[-1] / len(ends)
            if accuracy >= _GOAL or next_end > 60 * minutes:
                break
    verdict = "reached" if accuracy >= _GOAL else "not reached"
    print(f"{title}: {_GOAL:.0%} {verdict} in {time.perf_counter() - started:.0f} s", flush=True)
    return ends, accuracy
