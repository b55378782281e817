"""Keeps a site's data unchanged within a run, and its splits unchanged from run to run."""

import contextlib
import functools
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf import files
from lct_tf.backends.sites.local_data import LocalData, as_agreed, in_classes, load
from lct_tf.backends.sites.memory import Memory
from lct_tf.backends.sites.messages import CannotJoin
from lct_tf.configuration.guarantee import ask_about_groups
from lct_tf.data import duplicates
from lct_tf.data.dataset import Dataset, ImageFile
from lct_tf.data.history import SplitHistory
from lct_tf.data.loading import resized
from lct_tf.data.source import Split
from lct_tf.data.unlabelled import Unlabelled, load_unlabelled
from lct_tf.errors import InputError
from lct_tf.report.tables import write_csv
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.migration.rows import find_table
from lct_tf.settings import DataSettings, SiteSettings
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)

Terms = Mapping[str, Any]

_FORGOTTEN = (
    "This run builds on one that this site took part in, but the site cannot tell which images it "
    "trained on then. Some may now be test images, which flatters the scores. Ask the coordinator "
    "to begin anew, and join with --earlier=FOLDER, the --out that this site had then. If that "
    "does not help, only a run without --start and --teacher has fair scores."
)


class SiteData:
    def __init__(self, data: DataSettings, settings: SiteSettings, folder: Path, site: str) -> None:
        self.source, self.site = data, site
        self._folder, self._resplit = folder, settings.resplit
        self._earlier = [files.user_path(settings.earlier)] if settings.earlier else []
        if self._earlier and not self._earlier[0].is_dir():
            raise InputError(f"--earlier={settings.earlier}: there is no such folder.")
        self.memory = Memory(folder, site, self._earlier)
        self.warnings: list[str] = []

    def describe(self, terms: Terms) -> Arrays:
        """Returns the counts of the site's images, for the handshake before a run."""
        with refusing():
            runs, took_part = terms.get("earlier_runs", {}), terms.get("took_part", {})
            has_forgotten = not all(map(self.memory.held, took_part))
            if has_forgotten:
                self.warn(_FORGOTTEN)
            elif runs and not any(map(self._history_of, runs)):
                _log.info(
                    "This run builds on one that had no site of this name. If it did learn from "
                    "these images, join again with --earlier=FOLDER, the --out that they had then."
                )
            described = (local := self.hold(terms)).described()
            if terms.get("is_private"):
                ask_about_groups(local.dataset)
        return described | ({"has_forgotten": np.array(has_forgotten)} if runs else {})

    def hold(self, terms: Terms, run: str | None = None, is_over: bool = False) -> LocalData:
        """Reads the data, with the rows and splits that it had in `run` if they are still there.

        Until the run `is_over`, labels that have been edited make it other data.
        """
        with refusing():
            held = self.memory.held(run) if run else None
            dataset = self._own_rows(terms, run, is_over) if run and held else None
            self._list_skipped(dataset := dataset or load(self.source, terms))
            history = self._history(dataset, terms)
            if terms.get("is_private") and Split.TRAIN in history.of_images(dataset):
                raise InputError(
                    "The run's --start or --teacher was trained on this site's images, which "
                    "would void its --noise_multiplier or --epsilon."
                )
            if held and held.fingerprint == dataset.fingerprint:
                local = LocalData.of(dataset, held.splits)
            else:
                if run and (own := self.memory.history(run)) is not None:
                    history += own
                local = LocalData.drawn(dataset, self._resplit, terms, history)
        if seen := np.sum(history.of_images(dataset)[local.splits.test] == Split.TRAIN):
            self.warn(f"An earlier run trained on {seen:,} of the test images here.")
        for warning in duplicates.warnings(dataset, local.splits):
            self.warn(warning)
        return local

    def images(self, local: LocalData, terms: Terms, shape: tuple[int, ...]) -> ImageFile:
        """Returns the images at a job's size, which for a teacher may differ from the run's."""
        ours, theirs = local.dataset.image_shape, tuple(terms.get("image_shape", shape))
        if ours[:2] != theirs[:2] or ours[2] > theirs[2]:
            raise CannotJoin(f"This site's images are {ours}, and the run's {theirs}.", "data")
        if ours[:2] == shape[:2]:
            return local.dataset.image_file
        other = resized(local.dataset, as_agreed(self.source, terms), shape[0])
        if not local.dataset.reread and not np.array_equal(
            in_classes(other, terms).labels, local.dataset.labels
        ):
            raise CannotJoin("This site's images have changed since the run began.", "data")
        return other.image_file

    def unlabelled(self, folder: str, local: LocalData, side: int) -> Unlabelled:
        with refusing():
            like = resized(local.dataset, self.source, side, local.dataset.max_crop)
            held_out = np.r_[local.splits.validation, local.splits.test]
            return load_unlabelled(folder, like, held_out, self.source.bit_depth)

    def warn(self, warning: str) -> None:
        """Logs a warning once, and keeps it for the result."""
        if warning not in self.warnings:
            self.warnings.append(warning)
            _log.warning("%s", warning)

    def _own_rows(self, terms: Terms, run: str, is_over: bool) -> Dataset | None:
        """Finds the images that the site had in a run, even if others have been added since."""
        data, held = as_agreed(self.source, terms), self.memory.held(run)
        table = self.memory.table(run)
        if held and not table:
            folder, history = RunFolder(self._folder), self.memory.history(run)
            table = find_table(folder, data, held.fingerprint, history)
        with contextlib.suppress(InputError):
            found = table and table.find(data, lambda: load(self.source, terms))
            if found and (is_over or not found.is_edited):
                if found.difference:
                    self.warn(f"This site's data {found.difference}. The run keeps its own table.")
                return in_classes(found.dataset, terms)
        return None

    def _history(self, dataset: Dataset, terms: Terms) -> SplitHistory:
        """Joins the splits of all runs that the first weights or the teacher learned from."""
        total = SplitHistory.empty()
        for history in filter(None, map(self._history_of, terms["earlier_runs"])):
            total += history.at_size_of(dataset, functools.partial(resized, dataset, self.source))
        return total

    def _history_of(self, run: str) -> SplitHistory | None:
        for folder in map(RunFolder, self._earlier):  # A simulated run stores its own splits.
            if folder.splits_file.exists() and folder.config().data_fingerprint == run:
                return SplitHistory.read(folder.splits_file)
        return self.memory.history(run)

    def _list_skipped(self, dataset: Dataset) -> None:
        table = RunFolder(self._folder).skipped_table
        if not dataset.reread and (dataset.skipped or table.exists()):
            write_csv(table, ("file", "reason"), dataset.skipped)


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    """Turns an `InputError` into a refusal, whose details are not sent to the coordinator."""
    try:
        yield
    except InputError as error:
        raise CannotJoin(str(error), getattr(error, "reason", "data")) from error
