"""Compares several settings over the same seeds, and so over the same partitions."""

import dataclasses
import itertools
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf.api.training import run_trial
from lct_tf.backends.simulated import check_runner, running_workers
from lct_tf.configuration import guarantee, lineage
from lct_tf.configuration.naming import folder_name
from lct_tf.configuration.resolving import configure, is_backbone
from lct_tf.configuration.splitting import divide
from lct_tf.configuration.teacher import teacher_view
from lct_tf.data.loading import with_stored_dataset
from lct_tf.data.splits import split_dataset
from lct_tf.errors import InputError
from lct_tf.federated.algorithms import check_algorithm_name
from lct_tf.federated.algorithms.options import own_names, parsed
from lct_tf.federated.compilation import choose_engine, round_plan
from lct_tf.federated.job import Job
from lct_tf.federated.runner import Runner
from lct_tf.options import accept
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import (
    COMPARE_OPTIONS,
    VARIED_OPTIONS,
    ComparisonSettings,
    Execution,
    MethodSettings,
)
from lct_tf.settings.compatibility import check_compatibility
from lct_tf.settings.variants import Variant, variants_of

_log = logging.getLogger(__name__)


def compare(
    settings: str | Iterable[str] | Mapping[str, Mapping[str, Any]], **options: Any
) -> dict[str, Any]:
    """Trains the runs that `out` still lacks, and writes the tables and curves there.

    `settings` are texts as for `lct compare`, or a dictionary from each name to its options, where
    a list is tuned. `options` are the command's flags, and hold for all settings.
    """
    given = accept(with_stored_dataset(options), COMPARE_OPTIONS)
    variants = variants_of(settings, lambda name: own_names(str(name or given.get("algorithm"))))
    comparison, execution = ComparisonSettings.pick(given), Execution.pick(given)
    check_runner(execution)
    engine = choose_engine(execution.engine)
    common = {"validation_fraction": 0.1, **given, "engine": engine}
    if any(guarantee.defaults(common | c) for each in variants for c in each.candidates()):
        common["independent_splits"] = True  # All settings are scored on the same images.
    first_seed = MethodSettings.pick(given).seed
    seeds = [(first_seed + number) % 2**32 for number in range(comparison.seeds)]
    every = [(each.name, _merged(common, c)) for each in variants for c in each.candidates()]
    for compiles in False, True:  # The cheap checks of all settings come first, to fail fast.
        are_personal = [_check(name, candidate, seeds[0], compiles) for name, candidate in every]
    _check_pairing(every, seeds)

    out = RunFolder(execution.out or Path("runs", "compare"))
    if out.holds_run():
        raise InputError(f"{out.path} holds a single run. Choose another --out.")
    _warn_of_unlike_defaults(out.path, every, seeds)
    config, _ = configure(every[0][1])
    with out.locked(), running_workers(config.settings, execution, trains=True) as runner:
        from lct_tf.report.comparison import write_comparison
        from lct_tf.report.comparison_summary import Entry, summarize

        trials, entries = _Trials(out.path, common, runner, any(are_personal)), []
        for variant in variants:
            chosen = trials.tuned(variant, seeds[0])
            runs = [trials.run(variant.name, chosen, seed) for seed in seeds]
            tuned = {key: chosen[key] for key, values in variant.values.items() if len(values) > 1}
            entries.append(Entry(variant.name, tuned, runs, trials.scores_clients))
        about = {"folder": str(out.path), "seeds": seeds, "spread": comparison.spread}
        summary = about | summarize(entries, comparison.target)
        write_comparison(out.path, summary, entries)
    return summary


def _check(name: str, given: dict[str, Any], seed: int, compiles: bool) -> bool:
    """Validates a setting. With `compiles`, returns whether it has personal models."""
    try:
        check_algorithm_name(MethodSettings.pick(given).algorithm)
        config, dataset = configure(given | {"seed": seed})
        guarantee.check(None, config, dataset)
        partition = divide(dataset, config.settings).partition
        if "teacher" in given and not is_backbone(given["teacher"]):
            teacher_view(config, RunFolder(given["teacher"]))
        if not len(partition.validation):
            raise InputError("A comparison needs a --validation_fraction above 0.")
        if compiles:
            plan = round_plan(given["engine"], Job(config, []))
            check_compatibility(config.settings, config.image_shape, plan.traits.features)
        return compiles and plan.traits.features["personal"]
    except InputError as error:
        raise InputError(f"In the setting {name!r}: {error}") from None


def _check_pairing(every: list[tuple[str, dict[str, Any]]], seeds: list[int]) -> None:
    """Refuses settings whose --start or --teacher would give them test images of their own."""
    if len({(given.get("start"), given.get("teacher")) for _, given in every}) == 1:
        return
    for seed in seeds:
        first: dict[object, tuple[str, np.ndarray]] = {}
        for name, given in every:
            config, dataset = configure(given | {"seed": seed})
            history = lineage.inherited(config.settings, dataset).history
            test = split_dataset(dataset, config.settings.splits, seed, history).test
            key = dataset.fingerprint, config.settings.splits
            other, theirs = first.setdefault(key, (name, test))
            if not np.array_equal(test, theirs):
                raise InputError(
                    f"With seed {seed}, {other!r} and {name!r} would have different test images, "
                    "because a --start or --teacher run was trained on some. Give the data a test "
                    "split of its own, or give that run's --seed with --seeds=1."
                )


def _warn_of_unlike_defaults(
    out: Path, every: list[tuple[str, dict[str, Any]]], seeds: list[int]
) -> None:
    """Warns if the runs differ in their default model or algorithm."""
    taken: dict[str, dict[str, str]] = {"model": {}, "algorithm": {}}
    for (name, given), seed in itertools.product(every, seeds):
        folder = RunFolder(out / _folder_name(name, seeded := given | {"seed": seed}))
        defaults = (folder.config() if folder.holds_run() else configure(seeded)[0]).defaults()
        for key in taken.keys() & defaults.keys():
            taken[key].setdefault(defaults[key], f"{defaults[key]} for {name!r} with seed {seed}")
    for key, cases in taken.items():
        if len(cases) > 1:
            both = ", and ".join(cases.values())
            _log.warning("The default --%s is %s. Give one, to compare like with like.", key, both)


def _merged(common: dict[str, Any], candidate: dict[str, Any]) -> dict[str, Any]:
    """Merges a candidate's options into the common ones. A value of None removes an option."""
    names = own_names(str(candidate.get("algorithm") or common.get("algorithm")))
    own = {key: each for key, each in candidate.items() if key in names and each is not None}
    joined = common | {key: each for key, each in candidate.items() if key not in names}
    if own:
        options = {"algorithm_options": parsed(joined.get("algorithm_options")) | own}
        joined |= accept(options, COMPARE_OPTIONS)
    accept(dict.fromkeys(candidate.keys() - names), VARIED_OPTIONS)  # Refuses unknown options.
    return {key: value for key, value in joined.items() if value is not None}


@dataclasses.dataclass(frozen=True)
class _Trials:
    out: Path
    common: dict[str, Any]
    runner: Runner
    scores_clients: bool

    def tuned(self, variant: Variant, seed: int) -> dict[str, Any]:
        """Returns the candidate that scores best on the validation split."""

        def score_of(candidate: dict[str, Any]) -> float:
            folder = self.run(variant.name, candidate, seed)
            scores = folder.personal_scores(True) if folder and self.scores_clients else None
            if own := (scores or {}).get("validation"):
                return own["personal"]
            return folder.kept_record()["validation_accuracy"] if folder else -1

        candidates = variant.candidates()
        return max(candidates, key=score_of) if len(candidates) > 1 else candidates[0]

    def run(self, name: str, candidate: dict[str, Any], seed: int) -> RunFolder | None:
        """Trains a candidate with one seed, and returns its folder, or None if it diverged."""
        given = _merged(self.common, candidate) | {"seed": seed}
        folder = RunFolder(self.out / _folder_name(name, given))
        return folder if run_trial(folder, given, self.runner, True, self.scores_clients) else None


def _folder_name(name: str, given: dict[str, Any]) -> str:
    """Names a run's folder by its settings, so that unchanged runs are reused."""
    config = configure(given)[0]
    values = config.settings.values()
    chosen = {key: values[key] for key in config.given if key not in ("dataset", "labels")}
    identity = config.data_fingerprint, config.code_fingerprint, sorted(chosen.items())
    return folder_name(f"{name[:40]} seed{given['seed']}", identity)
