"""A site's images and splits in a run of the first release, which kept no record of them.

The draw can be repeated from the same files, and `sent.log` tells whether they are the same.
"""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lct_tf.backends.sites.audit_log import descriptions_sent
from lct_tf.backends.sites.local_data import LocalData, load
from lct_tf.configuration.reopening import skipped_files
from lct_tf.data.loading import load_part
from lct_tf.errors import InputError
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import DataSettings


@dataclasses.dataclass(frozen=True)
class Replay:
    data: DataSettings
    resplit: bool

    def resumed(self, folder: Path, terms: Mapping[str, Any]) -> LocalData:
        """Reads the data for a run that is still going."""
        sent = [counts for _, counts in descriptions_sent(folder / "sent.log")]
        skipped = skipped_files(RunFolder(folder))
        local = self._read(terms, skipped)
        if skipped and sent and _counts(local) not in sent:
            # That release left an outdated skipped.csv in place once nothing was skipped.
            return whole if _counts(whole := self._read(terms, ())) in sent else local
        return local

    def recovered(
        self, folder: Path, terms: Mapping[str, Any], class_counts: list[int]
    ) -> LocalData | None:
        """Finds the images of an earlier run among today's, if they give the counts of then."""
        for when, counts in reversed(descriptions_sent(folder / "sent.log")):
            if counts[0] != class_counts:
                continue
            with contextlib.suppress(InputError):
                for left_out in self._guesses(folder, when):
                    with contextlib.suppress(InputError):
                        if _counts(local := self._read(terms, left_out)) == counts:
                            return local
        return None

    def check_readable(self, folder: Path) -> None:
        load_part(self.data, self._release(skipped_files(RunFolder(folder))))

    def _guesses(self, folder: Path, when: float) -> Iterator[tuple[str, ...]]:
        """Yields what that run may have lacked. Copying a file can keep or change either time."""
        paths = {}
        if os.path.isdir(self.data.dataset):
            names = load_part(self.data, FirstRelease()).image_file.names()
            paths = {name: Path(self.data.dataset, name) for name in names}
        found = {name: path.stat() for name, path in paths.items() if path.exists()}
        written = tuple(name for name, each in found.items() if each.st_mtime > when)
        arrived = tuple(
            name for name, each in found.items() if max(each.st_mtime, each.st_ctime) > when
        )
        skipped = skipped_files(RunFolder(folder))
        # If every file is newer, the folder was copied, and times tell nothing.
        newer = [each for each in (arrived, written) if len(each) < len(found)] or [()]
        yield from dict.fromkeys(each + also for each in newer for also in (skipped, ()))

    def _read(self, terms: Mapping[str, Any], left_out: tuple[str, ...]) -> LocalData:
        return LocalData.drawn(load(self.data, terms, self._release(left_out)), self.resplit, terms)

    def _release(self, left_out: tuple[str, ...]) -> None:
        return FirstRelease(left_out) if os.path.isdir(self.data.dataset) else None


def _counts(local: LocalData) -> tuple[list[int], list[int]]:
    described = local.described()
    return described["class_counts"].tolist(), described["held_out"].tolist()
