"""Reads and writes `metrics.jsonl`, which has one line for each round."""

import contextlib
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from lct_tf import files
from lct_tf.errors import InputError
from lct_tf.files import reading
from lct_tf.runs import copies

Record = dict[str, Any]

COSTS = "examples", "uplink_bytes", "seconds"
OWN_METRIC = "algorithm/"  # Begins the key of each metric that an algorithm adds.


def own_metrics(records: Iterable[Record]) -> dict[str, dict[int, float]]:
    """Returns each metric that the algorithm added, by round."""
    found: dict[str, dict[int, float]] = {}
    for record in records:
        for key in (key for key in record if key.startswith(OWN_METRIC)):
            found.setdefault(key.removeprefix(OWN_METRIC), {})[record["round"]] = record[key]
    return found


class MetricsLog:
    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, record: Record) -> None:
        before, line = self._content(), _as_line(record)
        with files.writing(self.path), self.path.open("ab") as file:
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        copies.save(self.path, before + line)

    def read(self) -> list[Record]:
        records = []
        for line in self._content().splitlines():
            with contextlib.suppress(ValueError):  # A crash can leave part of a line.
                records.append(json.loads(line))
        return [each for each in records if isinstance(each, dict) and _has_numbers(each, "round")]

    def through(
        self, last_round: int, required: Callable[[int], list[str]] = lambda number: []
    ) -> list[Record]:
        """Returns the records of rounds 1 to `last_round`, and refuses a log that lacks any."""
        records = [record for record in self.read() if record["round"] <= last_round]
        for number, record in enumerate([*records, *[{}] * (last_round - len(records))], 1):
            keys = [*COSTS, *(key for key in record if key.endswith(("accuracy", "loss")))]
            if record.get("round") != number or not _has_numbers(record, *required(number), *keys):
                raise InputError(
                    f"{self.path} was changed or removed: the line of round {number} is not as "
                    "the run wrote it. Put the file back, or train again with a new --out."
                )
        return records

    def rewind(self, last_round: int) -> None:
        """Drops what was logged after the checkpoint that the run goes on from."""
        self.write(each for each in self.read() if each["round"] <= last_round)

    def write(self, records: Iterable[Record]) -> None:
        content = b"".join(map(_as_line, records))
        files.write_bytes(self.path, content, files.SHARED)
        copies.save(self.path, content)

    def _content(self) -> bytes:
        with reading(self.path):
            return copies.read(self.path) or b""


def _as_line(record: Record) -> bytes:
    return (json.dumps(record) + "\n").encode()


def _has_numbers(record: Record, *keys: str) -> bool:
    return all(isinstance(record.get(key), int | float) for key in keys)
