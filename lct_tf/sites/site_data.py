"""A site's data from run to run: the same throughout a run, and with lasting splits after it."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf import files
from lct_tf.data import duplicates
from lct_tf.data.dataset import Dataset
from lct_tf.data.history import SplitHistory
from lct_tf.data.source import Split
from lct_tf.errors import InputError
from lct_tf.report.tables import write_csv
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import DataSettings, SiteSettings
from lct_tf.sites.first_release import Replay
from lct_tf.sites.holding import Holding, load
from lct_tf.sites.letters import CannotJoin
from lct_tf.sites.memory import Memory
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
    def __init__(
        self, data: DataSettings, settings: SiteSettings, folder: Path, site: str, replay: Replay
    ) -> None:
        self._data, self._resplit = data, settings.resplit
        self._folder, self._replay = folder, replay
        self._earlier = [files.user_path(settings.earlier)] if settings.earlier else []
        if self._earlier and not self._earlier[0].is_dir():
            raise InputError(f"--earlier={settings.earlier}: there is no such folder.")
        self.memory = Memory(folder, site, self._earlier)
        self.warnings: list[str] = []

    def describe(self, terms: Terms) -> Arrays:
        """Gives the counts for a run that has yet to begin."""
        with _refusing():
            runs, took_part = terms.get("earlier_runs", {}), terms.get("took_part", {})
            for run, class_counts in took_part.items():
                if runs[run]["reader_version"] == 1 and not self.memory.held(run):
                    self._recover(run, runs[run], class_counts)
            has_forgotten = not all(map(self.memory.held, took_part))
            if has_forgotten:
                self.warn(_FORGOTTEN)
            elif runs and not any(map(self._history_of, runs)):
                _log.info(
                    "This run builds on one that had no site of this name. If it did learn from "
                    "these images, join again with --earlier=FOLDER, the --out that they had then."
                )
            described = self.hold(terms).described()
        return described | ({"has_forgotten": np.array(has_forgotten)} if runs else {})

    def hold(self, terms: Terms, run: str | None = None) -> Holding:
        """Reads the data, with the splits that it has had in `run` if it is still the same."""
        with _refusing():
            held = self.memory.held(run) if run else None
            if terms.get("reader_version", 1) == 1:
                holding = self._replay.resumed(self._folder, terms)
                dataset, history = holding.dataset, SplitHistory.empty()
                for revision in dataset.revisions:
                    self.warn(f"The lct-tf that began this run read images differently. {revision}")
            else:
                self._list_skipped(dataset := load(self._data, terms))
                history = self._history(dataset, terms)
                if run and (own := self.memory.history(run)) is not None:
                    history += own
                holding = Holding.drawn(dataset, self._resplit, terms, history)
            if held and held.fingerprint == dataset.fingerprint:
                holding = Holding.of(dataset, held.splits)
        if seen := np.sum(history.of_images(dataset)[holding.splits.test] == Split.TRAIN):
            self.warn(f"An earlier run trained on {seen:,} of the test images here.")
        for warning in duplicates.warnings(dataset, holding.splits):
            self.warn(warning)
        return holding

    def warn(self, warning: str) -> None:
        """Says it once, and keeps it for the result."""
        if warning not in self.warnings:
            self.warnings.append(warning)
            _log.warning("%s", warning)

    def _history(self, dataset: Dataset, terms: Terms) -> SplitHistory:
        """Joins the splits of all runs that the first weights or the teacher learned from."""
        total = SplitHistory.empty()
        for history in filter(None, map(self._history_of, terms["earlier_runs"])):
            total += history.at_size_of(
                dataset, lambda side: load(self._data, {**terms, "image_size": side})
            )
        return total

    def _history_of(self, run: str) -> SplitHistory | None:
        for folder in map(RunFolder, self._earlier):  # A simulation has it in its run folder.
            if folder.splits_file.exists() and folder.config().data_fingerprint == run:
                return SplitHistory.read(folder.splits_file)
        return self.memory.history(run)

    def _recover(self, run: str, terms: Terms, class_counts: list[int]) -> None:
        for folder in self._folder, *self._earlier:
            if holding := self._replay.recovered(folder, terms, class_counts):
                self.memory.keep(run, holding)
                return

    def _list_skipped(self, dataset: Dataset) -> None:
        table = RunFolder(self._folder).skipped_table
        if dataset.skipped or table.exists():
            write_csv(table, ("file", "reason"), dataset.skipped)


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise CannotJoin(str(error), getattr(error, "reason", "data")) from error
