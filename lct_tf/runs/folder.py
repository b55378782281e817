"""The files of a run, and the lock that keeps a second run out of them."""

import contextlib
import dataclasses
import fcntl
import json
import os
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf import files
from lct_tf.data.partitions import Partition
from lct_tf.errors import InputError
from lct_tf.runs.checkpoints import Checkpoint, Checkpoints
from lct_tf.runs.config import RunConfig
from lct_tf.runs.metrics import MetricsLog
from lct_tf.settings.running import FORMATS


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = files.user_path(path)
        self.config_file = self.path / "config.json"
        self.partition_file = self.path / "partition.npz"
        self.splits_file = self.path / "splits.npz"
        self.scores_file = self.path / "scores.json"
        self.result_file = self.path / "result.json"
        self.model_file = self.exported_file("int8")
        self.exports_file = self.path / "exports.json"
        self.card_file = self.path / "model_card.md"
        self.report_file = self.path / "report.html"
        self.class_table = self.path / "scores_by_class.csv"
        self.client_table = self.path / "scores_by_client.csv"
        self.skipped_table = self.path / "skipped.csv"
        self.privacy_file = self.path / "privacy.json"
        self.teacher_file = self.path / "teacher_logits.npz"
        self.samples_file = self.path / "vae_samples.npz"
        self.personal_file = self.path / "personal.jsonl"
        self.personal_table = self.path / "personal.csv"
        self.diverged_file = self.path / "diverged.txt"
        self.handout_file = self.path / "handout.npz"
        self.start_file = self.path / "start.npz"
        self.measures_file = self.path / "measures.json"
        self.teacher_folder = self.path / "teacher"
        self.vae_folder = self.path / "vae"
        self.checkpoints = Checkpoints(self.path / "checkpoints")
        self.metrics = MetricsLog(self.path / "metrics.jsonl")

    @property
    def sites_file(self) -> Path:
        """It is there before the run is, while the sites gather."""
        return self.path / "sites.json"

    def exported_file(self, form: str) -> Path:
        return self.path / f"model_{form}.tflite"

    def golden_file(self, form: str) -> Path:
        return self.path / f"model_{form}.golden.json"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock with the process, so a killed run leaves none behind."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self.path, os.O_RDONLY)
        except OSError as error:
            raise InputError(f"Cannot use {self.path} as a folder: {error.strerror}.") from error
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{self.path} is in use by a run that is still going.") from None
            for folder in self.path, self.path / "checkpoints":
                for leftover in folder.glob(f".*{files.PARTIAL_SUFFIX}"):
                    leftover.unlink()
            yield
        finally:
            os.close(descriptor)

    def holds_run(self) -> bool:
        return os.path.exists(self.config_file)

    def create(self, config: RunConfig, partition: Partition) -> None:
        ours = [
            path for path in vars(self).values() if isinstance(path, Path) and path != self.path
        ]
        ours += [*map(self.exported_file, FORMATS), *map(self.golden_file, FORMATS)]
        with contextlib.suppress(InputError):
            self.partition()  # A run that was killed as it began leaves only these.
            ours.remove(self.partition_file)
            ours.remove(self.splits_file)
        for path in *ours, self.path / "checkpoints", self.path / "metrics.jsonl":
            if path.exists():
                raise InputError(f"{self.path} holds {path.name} but no run. Choose another --out.")
        files.write_arrays(self.partition_file, dataclasses.asdict(partition))
        self.save_config(config)  # Last: it is what makes the folder a run.

    def discard(self) -> None:
        """Undoes `create`, for a run that turns out to be impossible before its first round."""
        made = self.partition_file, self.splits_file, self.skipped_table, self.start_file
        for path in self.config_file, *made:
            path.unlink(missing_ok=True)
        shutil.rmtree(self.teacher_folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            self.path.rmdir()

    def save_config(self, config: RunConfig) -> None:
        files.write_json(self.config_file, config.to_json())

    def config(self) -> RunConfig:
        if not self.holds_run():
            raise InputError(f"{self.path} is not a run folder: it has no config.json.")
        with _reading(self.config_file):
            return RunConfig.from_json(json.loads(self.config_file.read_bytes()))

    def partition(self) -> Partition:
        with _reading(self.partition_file), self.partition_file.open("rb") as file:
            return Partition(**np.load(file))

    def kept_checkpoint(self) -> Checkpoint:
        """The one that is scored and exported."""
        keeps_best = self.config().settings.scoring.keep == "best"
        checkpoint = self.checkpoints.best() if keeps_best else self.checkpoints.latest()
        if checkpoint is None:
            raise InputError(f"{self.path} has not finished a round yet.")
        return checkpoint

    def kept_record(self) -> dict[str, Any]:
        kept = self.kept_checkpoint().round
        return next((record for record in self.metrics.read() if record["round"] == kept), {})

    def result(self) -> dict[str, Any] | None:
        return _optional_json(self.result_file)

    def scores(self) -> dict[str, Any] | None:
        return _optional_json(self.scores_file)

    def measures(self) -> dict[str, float]:
        """Accuracies under quantization, which `lct reproduce` keeps."""
        return _optional_json(self.measures_file) or {}

    def privacy(self) -> dict[str, Any] | None:
        return _optional_json(self.privacy_file)

    def personal(self) -> list[dict[str, Any]]:
        """A record for each client that is done, for the model that the run keeps now."""
        stamp = self.personal_stamp() if self.personal_file.exists() else {}
        return [r for r in MetricsLog(self.personal_file).read() if stamp.items() <= r.items()]

    def personal_stamp(self) -> dict[str, int]:
        rounds = self.config().settings.scoring.personalize
        return {"round": self.kept_checkpoint().round, "fine_tuning_rounds": rounds}

    def arrays(self, path: Path) -> dict[str, np.ndarray] | None:
        with _reading(path):
            return dict(np.load(path)) if path.exists() else None

    def costs(self, last_round: int) -> dict[str, Any]:
        """Sums over the rounds so far, and over any that trained a VAE or a teacher."""
        records = [record for record in self.metrics.read() if record["round"] <= last_round]
        for helper in self.vae_folder, self.teacher_folder:
            records += RunFolder(helper).metrics.read()
        return {
            key: sum(r[key] for r in records) for key in ("examples", "uplink_bytes", "seconds")
        }

    def exports(self) -> dict[str, Any]:
        return _optional_json(self.exports_file) or {}


def _optional_json(path: Path) -> dict[str, Any] | None:
    with _reading(path):
        return json.loads(path.read_bytes()) if path.exists() else None


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or was not written by lct-tf"
        raise InputError(f"Cannot read {path}: {cause}.") from error
