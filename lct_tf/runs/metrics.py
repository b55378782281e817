"""`metrics.jsonl`: one line a round."""

import json
import os
from pathlib import Path
from typing import Any

from lct_tf import files


class MetricsLog:
    def __init__(self, path: Path) -> None:
        self._path = path

    def append(self, record: dict[str, Any]) -> None:
        with files.writing(self._path), self._path.open("a") as file:
            file.write(json.dumps(record) + "\n")
            file.flush()
            os.fsync(file.fileno())

    def read(self) -> list[dict[str, Any]]:
        records = []
        for line in self._path.read_bytes().splitlines() if self._path.exists() else []:
            try:
                records.append(json.loads(line))
            except ValueError:
                continue  # A crash can leave part of a line.
        return records

    def rewind(self, last_round: int) -> None:
        """Drops what was logged after the checkpoint that the run goes on from."""
        kept = [record for record in self.read() if record["round"] <= last_round]
        files.write_bytes(self._path, "".join(json.dumps(r) + "\n" for r in kept).encode())
