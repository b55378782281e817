"""A site's answers that need TensorFlow. This lives in a process of its own, with no connection.

Every graph is built here, from this site's own code. The coordinator gives settings and weights.
"""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf import files, trees
from lct_tf.data.pixels import to_rgb
from lct_tf.export import checks, ranges
from lct_tf.export.golden import golden_cases
from lct_tf.federated import evaluation, personal
from lct_tf.federated.calibration import calibration_shares
from lct_tf.federated.exporting import Exporter
from lct_tf.federated.plan import Download, RoundPlan
from lct_tf.federated.runner import InlineRunner
from lct_tf.federated.worker import Worker
from lct_tf.models.registry import ModelSpec
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import ModelSettings, Settings
from lct_tf.sites.holding import Holding
from lct_tf.sites.letters import CannotJoin, Letter, refusal
from lct_tf.training import scores
from lct_tf.trees import Arrays

MakePlan = Callable[[Settings, ModelSpec], RoundPlan]


class Work:
    def __init__(
        self,
        holding: Holding,
        config: RunConfig,
        class_shares: np.ndarray,
        folder: Path,
        make_plan: MakePlan,
    ) -> None:
        self._config, self._class_shares, self._make_plan = config, class_shares, make_plan
        self._labels, self._partition = holding.dataset.labels, holding.partition
        self._share = holding.partition.share(0, config.settings.method.seed)
        self._images = holding.dataset.image_file.map()
        if self._images.shape[1:] != config.image_shape:  # Grey here, and colour elsewhere.
            self._images = to_rgb(self._images)
        self._folder, self._runner = RunFolder(folder), InlineRunner()
        self._kept = folder / "state" / config.data_fingerprint
        self._exporting: Exporter | None = None
        with files.writing(self._kept):
            self._kept.mkdir(parents=True, exist_ok=True)
        self._install(config.settings, config.model_spec)

    def answer(self, letter: Letter) -> Letter:
        answers: dict[str, Callable[[Mapping[str, Any], Arrays], Arrays]] = {
            "prepare": self._prepare,
            "train": self._train,
            "score": self._score,
            "measure": self._measure,
            "count": self._count,
            "check": self._check,
            "finish": self._finish,
        }
        found = answers[letter.kind](letter.terms, letter.arrays)
        return Letter(letter.kind, {}, found) if trees.all_finite(found) else refusal("diverged")

    def alone_and_federated(self, arrays: Arrays) -> dict[str, Any]:
        """Scores on this site's own test images. They are not sent."""
        settings, test, counts = (
            self._config.settings,
            self._partition.test,
            self._partition.class_counts,
        )
        if not len(test):
            return {}
        start = trees.branch(arrays, "start")
        self._install(personal.settings_alone(settings), self._config.model_spec.fitted_to(start))
        untrained = start or self._worker.initial_weights(settings.method.seed)
        rates, shares = personal.rates_alone(settings), self._partition.class_shares
        alone = personal.trained_alone(self._worker, untrained, rates, self._share, shares)
        both = {"alone": alone, "federated": trees.branch(arrays, "weights")}
        logits = {name: self._logits(weights, test) for name, weights in both.items()}
        about = (
            self._labels[test],
            self._config.class_names,
            counts[0],
            settings.scoring.positive_class,
        )
        return {
            n: scores.score(each, *about) for n, each in logits.items() if np.isfinite(each).all()
        }

    def _prepare(self, terms: Mapping[str, Any], teacher_weights: Arrays) -> Arrays:
        if teacher_weights and not self._teacher_file.exists():
            theirs = ModelSettings.pick(terms["teacher"])
            shape, classes = self._model.image_shape, self._model.classes
            spec = ModelSpec(theirs, shape, classes, terms["teacher"].get("architecture", ""))
            logits = Worker(self._images, spec, None).own_logits(teacher_weights, self._share)
            files.write_arrays(self._teacher_file, {"teacher_logits": logits})
        return {}

    def _train(self, terms: Mapping[str, Any], arrays: Arrays) -> Arrays:
        if terms["encoder_widths"] != self._worker.plan.traits.encoder_widths:
            self._install(self._config.settings, self._model.with_widths(terms["encoder_widths"]))
        download = Download(trees.branch(arrays, "context"), trees.branch(arrays, "parameters"))
        data = trees.branch(arrays, "terms") | (self._folder.arrays(self._teacher_file) or {})
        # It goes on from the last round that counted, not from the last that it worked on.
        counted, new = (self._kept / f"{int(terms[key])}.npz" for key in ("counted_round", "round"))
        state, plan = self._folder.arrays(counted), self._worker.plan
        lacks_state = terms["counted_round"] and plan.init_client.outputs and not state
        if lacks_state or (plan.traits.needs_teacher and "teacher_logits" not in data):
            raise CannotJoin(
                f"{self._folder.path} lacks what this site kept earlier in the run. "
                "Give the --out that it had then.",
                "data",
            )
        state = state or self._first_state()
        upload = self._worker.train(download, state, [self._share], data)
        if upload.client_state:
            files.write_arrays(new, upload.client_state)
            for stale in set(self._kept.glob("[0-9]*.npz")) - {counted, new}:
                stale.unlink()
        return {name: upload.update[name] for name in self._worker.plan.zero.outputs}

    def _score(self, terms: Mapping[str, Any], arrays: Arrays) -> Arrays:
        rows = {"test": self._partition.test, "validation": self._partition.validation}[
            terms["split"]
        ]
        logits, labels = self._logits(trees.branch(arrays, "weights"), rows), self._labels[rows]
        if not np.isfinite(logits).all():
            return {"logits": np.array(np.nan)}
        odds = {"odds": scores.count_odds(logits, labels)} if terms["with_odds"] else {}
        return scores.count_outcomes(logits, labels) | odds

    def _measure(self, _: Mapping[str, Any], arrays: Arrays) -> Arrays:
        float_model = self._exporter(arrays).float_model
        return ranges.measure_extremes(float_model, self._calibration_images).to_arrays()

    def _count(self, _: Mapping[str, Any], arrays: Arrays) -> Arrays:
        bounds = ranges.numbered(trees.branch(arrays, "ranges"))
        float_model = self._exporter(arrays).float_model
        return ranges.named(ranges.count_values(float_model, self._calibration_images, bounds))

    def _check(self, terms: Mapping[str, Any], arrays: Arrays) -> Arrays:
        rows, content = self._partition.test, self._exporter(arrays).export(terms["form"])
        float_answers = self._logits(trees.branch(arrays, "weights"), rows).argmax(axis=1)
        answers = self._worker.phone_probabilities(content, rows).argmax(axis=1)
        return checks.tally(float_answers, answers, self._labels[rows], self._model.classes)

    def _finish(self, terms: Mapping[str, Any], arrays: Arrays) -> Arrays:
        for form in terms["forms"]:
            content = self._exporter(arrays).export(form)
            files.write_bytes(self._folder.exported_file(form), content)
            files.write_json(self._folder.golden_file(form), golden_cases(content), indent=None)
        return {}

    def _exporter(self, arrays: Arrays) -> Exporter:
        """Converting takes seconds, so the float model is kept while the weights are the same."""
        weights, bounds = trees.branch(arrays, "weights"), trees.branch(arrays, "ranges")
        if not self._exporting or not _are_equal(weights, self._exporting.weights):
            self._exporting = Exporter(
                self._runner, self._config, weights, self._class_shares, "", lambda _: {}
            )
        self._exporting.ranges = ranges.numbered(bounds)
        return self._exporting

    def _logits(self, weights: Arrays, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            return np.zeros((0, self._model.classes))
        return evaluation.float_logits(self._runner, weights, rows)

    def _first_state(self) -> Arrays:
        plan, seed = self._worker.plan, self._config.settings.method.seed
        if not plan.init_client.outputs:
            return {}
        name = plan.traits.private_model
        private = (
            self._worker.initial_weights((seed + 1) % 2**32, self._model.named(name))
            if name
            else {}
        )
        return plan.init_client(weights=self._worker.initial_weights(seed), private=private)

    def _install(self, settings: Settings, model: ModelSpec) -> None:
        self._runner.install(Worker, self._images, model, self._make_plan(settings, model))
        self._worker, self._model = self._runner.worker, model

    @property
    def _teacher_file(self) -> Path:
        return self._kept / "teacher.npz"

    @functools.cached_property
    def _calibration_images(self) -> np.ndarray:
        [share] = calibration_shares(self._partition, self._config.settings.method.seed)
        return share.images(self._images)


def _are_equal(one: Arrays, other: Arrays) -> bool:
    return one.keys() == other.keys() and all(np.array_equal(one[n], other[n]) for n in one)
