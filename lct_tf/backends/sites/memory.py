"""Stores which images a site held in each run, and their splits. None of this is sent."""

import contextlib
import re
import urllib.parse
from pathlib import Path
from typing import NamedTuple

from lct_tf import files
from lct_tf.backends.sites.local_data import LocalData
from lct_tf.data.history import SplitHistory
from lct_tf.data.splits import Splits
from lct_tf.errors import InputError, RunError
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.table import RunTable

HELD = "held.npz"


class Held(NamedTuple):
    fingerprint: str
    splits: Splits


class Memory:
    """Keeps the records in the site's folder, and a copy in the cache for a new `--out`."""

    def __init__(self, folder: Path, site: str, earlier: list[Path]) -> None:
        self._folder, self._site, self._earlier = folder, site, earlier

    def held(self, run: str) -> Held | None:
        if place := self._find(run):
            stored = place.arrays(place.path / HELD) or {}
            return Held(str(stored.pop("fingerprint")), Splits(**stored))
        return None

    def history(self, run: str) -> SplitHistory | None:
        return SplitHistory.read(place.splits_file) if (place := self._find(run)) else None

    def table(self, run: str) -> RunTable | None:
        return next((RunTable.read(path) for path in self._tables(run) if path.exists()), None)

    def keep(self, run: str, local: LocalData) -> None:
        (own, spare, *_), tables = self._places(run), self._tables(run)
        table = self.table(run) if local.dataset.reread else None
        (table := table or RunTable.of(local.dataset)).write(tables[0])
        _write(own, local)
        with contextlib.suppress(RunError):  # The run does not depend on the cache.
            table.write(tables[1])
            _write(spare, local)

    def _tables(self, run: str) -> list[Path]:
        """Lists where a run's table may be. It names files, so a site keeps it in `local/`."""
        own, *others = (RunFolder(each).local_folder for each in (self._folder, *self._earlier))
        return [each / f"table_{run}.npz" for each in (own, self._places(run)[1].path, *others)]

    def _find(self, run: str) -> RunFolder | None:
        return next((each for each in self._places(run) if (each.path / HELD).exists()), None)

    def _places(self, run: str) -> list[RunFolder]:
        if not re.fullmatch(r"\w+", run):
            raise InputError("The coordinator gave a run a name that is no name for a folder.")
        spare = files.cache_folder("sites") / f"{run}-{urllib.parse.quote(self._site, safe='')}"
        own, *others = (folder / "state" / run for folder in (self._folder, *self._earlier))
        return list(map(RunFolder, (own, spare, *others)))


def _write(place: RunFolder, local: LocalData) -> None:
    files.private_folder(place.path)
    local.history.write(place.splits_file)
    held = vars(local.splits) | {"fingerprint": local.dataset.fingerprint}
    files.write_arrays(place.path / HELD, held)  # Written last, as it marks the record as complete.
