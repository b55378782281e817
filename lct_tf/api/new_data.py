"""Reads new labelled images for evaluation, preprocessed as each model expects."""

import contextlib
import dataclasses
import functools
import itertools
import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf import files
from lct_tf.api.opening import Model
from lct_tf.data import pixels
from lct_tf.data.aliases import with_aliases
from lct_tf.data.dataset import NAMES_FILE, Dataset, ImageFile
from lct_tf.data.loading import announce, load_part
from lct_tf.data.names import listed, printable
from lct_tf.data.partitions import Partition
from lct_tf.data.source import Split
from lct_tf.errors import InputError, Question
from lct_tf.evaluation.assessment import Predictions
from lct_tf.export.interpreter import Answers
from lct_tf.federated.scored import Scored
from lct_tf.options import option
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import DataSettings
from lct_tf.settings.learning import MOST_SITES

_log = logging.getLogger(__name__)

_AS_IN_THE_RUN = ("label_case",)
_AS_IN_ITS_SHEET = "label_column", "client_column", "patient_column"
_NAMED = 10


@dataclasses.dataclass(frozen=True)
class _ForModel(DataSettings):
    """Reads 16-bit files at a model's own depths, unless `bit_depth` is given."""

    model_depths: str = option("8,12,16", "Not a flag.")

    @property
    def bit_depths(self) -> tuple[int, ...]:
        return tuple(map(int, str(self.bit_depth or self.model_depths).split(",")))


class NewData:
    """Holds the new images. `rows` are the distinct ones that no model was trained on."""

    def __init__(self, given: Mapping[str, Any], models: Sequence[Model]) -> None:
        first, self._classes = models[0], models[0].class_names
        # The first model's classes come first, so that its labels hold in both numberings.
        self.all_classes = list(dict.fromkeys(name for m in models for name in m.class_names))
        self._shared = [all(name in m.class_names for m in models) for name in self.all_classes]
        if sum(self._shared) < 2:
            raise InputError(f"{first.path} and {models[-1].path} share fewer than two classes.")
        kept = _AS_IN_THE_RUN + _AS_IN_ITS_SHEET * ("labels" in given)
        usual = {name: getattr(first.data, name) for name in kept}
        self.settings = _ForModel.pick({**usual, **given, "dataset": given["new_data"]})
        try:
            dataset = self._read(first)
        except Question as question:  # Every image is scored, so any answer about splits will do.
            answers = [dict(each.options) for each in question.readings]
            names = [name for each in answers for name in each]
            if not answers or not all(name.startswith("split_") for name in names):
                raise
            self.settings = dataclasses.replace(self.settings, **answers[0])
            dataset = self._read(first)
        announce(dataset)
        self.name, self._dataset, self._warnings = dataset.name, dataset, list[str]()
        earlier = [self._earlier_splits(model) for model in models]
        self._is_known = any(model.history for model in models)
        self._seen = np.any(np.equal(earlier, Split.TRAIN), axis=0)
        self.rows = np.flatnonzero(~self._seen)
        if not len(self.rows):
            raise InputError(f"All {len(self._seen):,} images of {self.name} were trained on.")
        is_known = dataset.labels[self.rows] < len(self._classes)
        if unknown := np.sum(~is_known):
            self._warn(
                f"{unknown:,} images are of classes that {first.name} lacks, and are left out."
            )
        if not len(rows := self.rows[is_known]):
            raise InputError(f"No image of {self.name} has a class that {first.name} knows.")
        self.rows = rows
        self._leave_out_copies(models)
        self._note_what_is_not_new(models, np.max(earlier, axis=0))

    def facts(self) -> dict[str, Any]:
        skipped = [{"file": file, "reason": reason} for file, reason in self._dataset.skipped]
        return {
            "split": "new",
            "group_column": self.settings.group_column,
            "trained_on": self._trained_on() if self._is_known else None,
            "skipped": skipped,
            "warnings": self._warnings,
        }

    def compared(self, models: Sequence[Model]) -> list[Predictions]:
        """Runs each exported file on the images of the classes that all of them know."""
        is_shared = np.array(self._shared)[self._dataset.labels[self.rows]]
        if not is_shared.any():
            raise InputError(f"No image of {self.name} has a class that both models know.")
        if not all(self._shared):
            names = listed(list(itertools.compress(self.all_classes, self._shared)), _NAMED)
            self._warn(f"The models are compared on the classes that they share: {names}.")
        return [self.scored_by(m, self.all_classes).predictions.part(is_shared) for m in models]

    def scored_by(self, model: Model, classes: Sequence[str]) -> Scored:
        """Runs the model's exported file, and numbers its answers as `classes` does."""
        if not model.file:
            raise InputError(f"{model.path} has no exported model. lct export writes it.")
        dataset, size = self._read(model), model.image_size
        images = dataset.image_file.map()
        parts = (model.file.model.answers(pixels.fit(images[n], size)[None]) for n in self.rows)
        probabilities, chosen, unsure = map(np.concatenate, zip(*parts, strict=True))
        places = np.array(list(map(classes.index, model.class_names)))
        answers = Answers(probabilities @ np.eye(len(classes))[places], places[chosen], unsure)
        renamed = dataclasses.replace(with_aliases(dataset), class_names=[*classes])
        return Scored(renamed, self.rows, answers)

    @contextlib.contextmanager
    def as_taken_by(self, model: Model) -> Iterator[tuple[Dataset, Partition]]:
        """Yields the images as a run's test split, in the shape that its float model takes."""
        assert model.config is not None
        dataset, shape = self._read(model), model.config.image_shape
        folder = RunFolder(model.path)
        counts = np.bincount(dataset.labels[self.rows], minlength=len(self._classes))
        counts = folder.partition().class_counts.sum(axis=0) if folder.holds_run() else counts
        partition = Partition.of_counts([self.name], counts[None], 0, 0)
        partition = dataclasses.replace(partition, test=self.rows)
        with tempfile.TemporaryDirectory(dir=files.cache_folder("scratch")) as scratch:
            if dataset.image_shape[:2] != shape[:2] or dataset.image_shape[2] > shape[2]:
                reshaped = _reshaped(dataset.image_file, shape, Path(scratch))
                dataset = dataclasses.replace(dataset, image_file=reshaped)
            yield dataclasses.replace(dataset, class_names=list(self._classes)), partition

    def _read(self, model: Model, side: int = 0, max_crop: float | None = None) -> Dataset:
        """Prepares the images as the model takes them, or at another size and crop."""
        size, own = (side, side) if side else model.image_size, model.preparation
        settings = dataclasses.replace(
            self.settings,
            image_size=size[0] if size[0] == size[1] else None,
            max_crop=own.max_crop if max_crop is None else max_crop,
            model_depths=",".join(map(str, own.bit_depths)),
        )
        dataset = load_part(settings)
        height, width, _ = dataset.image_shape
        if height * size[1] != width * size[0]:  # The reader has made squares of them.
            raise InputError(
                f"The model takes images of {size[0]}x{size[1]}. Save all of {dataset.name} at "
                "that size, as its training images were."
            )
        dataset, unknown = dataset.in_classes(self.all_classes)
        if unknown:
            raise InputError(
                f"{dataset.name} has the classes {unknown[:_NAMED]}, and the model only "
                f"{list(self._classes)[:_NAMED]}. Rename or remove them."
            )
        return dataset

    def _earlier_splits(self, model: Model) -> np.ndarray:
        if not model.history:
            self._warn(f"It is not known which images {model.name} was trained on.")
            return np.full(len(self._dataset.labels), Split.UNASSIGNED)
        dataset = self._read(model)
        history = model.history.at_size_of(dataset, functools.partial(self._read, model))
        return history.of_images(dataset)

    def _leave_out_copies(self, models: Sequence[Model]) -> None:
        """Drops duplicate images, but keeps one copy for each distinct label."""
        digests = np.stack([self._read(model).digests[self.rows] for model in models], axis=1)
        image_of = np.unique(digests, axis=0, return_inverse=True)[1].ravel()
        pairs = np.stack([image_of, self._dataset.labels[self.rows]], axis=1)
        first = np.sort(np.unique(pairs, axis=0, return_index=True)[1])
        if copies := len(self.rows) - len(first):
            self._warn(f"{copies:,} of {len(self.rows):,} images are copies, and are left out.")
        if disputed := np.sum(np.bincount(image_of[first]) > 1):
            self._warn(
                f"Copies of {disputed:,} of the images differ in their labels, and count once for "
                "each label. lct data --json lists them."
            )
        self.rows = self.rows[first]

    def _note_what_is_not_new(self, models: Sequence[Model], earlier: np.ndarray) -> None:
        if names := self._trained_on():
            self._warn(f"{len(names):,} of these images were trained on, and are left out.")
            more = ["... (--json lists them all)"] * (len(names) > _NAMED)
            _log.info("  %s", "\n  ".join(map(printable, names[:_NAMED] + more)))
        if held_out := np.sum(earlier[self.rows] == Split.VALIDATION):
            self._warn(f"{held_out:,} are validation images, to which the model was calibrated.")
        patients = [
            model.history.of_patients(each)
            for model in models
            if model.history
            for each in self._under_any_site(model)
        ]
        if patients and (known := np.equal(patients, Split.TRAIN).any(axis=0)[self.rows].sum()):
            self._warn(
                f"{known:,} have the id of a patient that was trained on, which may flatter."
            )

    def _under_any_site(self, model: Model) -> list[Dataset]:
        """Returns the dataset under each possible site name, as patient digests include it."""
        dataset, everyone = self._dataset, np.zeros_like(self._dataset.clients)
        names = ["", *([] if dataset.client_names else model.sites[:MOST_SITES])]
        others = (dataclasses.replace(dataset, clients=everyone, client_names=[n]) for n in names)
        return [dataset, *others]

    def _trained_on(self) -> list[str]:
        return self._dataset.file_names(np.flatnonzero(self._seen).tolist())

    def _warn(self, warning: str) -> None:
        self._warnings.append(warning)
        _log.warning("%s", printable(warning))


def _reshaped(source: ImageFile, shape: tuple[int, int, int], folder: Path) -> ImageFile:
    """Fits each image to a size, and makes it grey as the exported file would."""
    reshaped = ImageFile(folder / source.path.name, (source.shape[0], *shape))
    with files.replacing(reshaped.path) as file:
        for image in source.map():
            fitted = pixels.as_image(pixels.fit(image, shape[:2]))
            file.write(fitted.convert("RGB" if shape[2] == 3 else "L").tobytes())
    if (names := source.path.with_name(NAMES_FILE)).exists():
        (folder / NAMES_FILE).symlink_to(names)
    return reshaped
