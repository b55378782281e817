"""Names, reads and writes the files of a run, and locks its folder against a second run."""

import contextlib
import dataclasses
import fcntl
import functools
import json
import logging
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf import files
from lct_tf.data.dataset import Dataset
from lct_tf.data.history import SplitHistory
from lct_tf.data.partitions import Partition
from lct_tf.errors import InputError
from lct_tf.runs import checkpoints, copies, local
from lct_tf.runs.best import best_checkpoint, best_record
from lct_tf.runs.checkpoints import Checkpoint, Checkpoints
from lct_tf.runs.client_store import ClientStore
from lct_tf.runs.config import RunConfig
from lct_tf.runs.metrics import COSTS, MetricsLog, Record
from lct_tf.runs.migration import records
from lct_tf.settings.accounting import unaccounted
from lct_tf.settings.running import FORMATS

_SPLITS = "splits.npz"

_warn_once = functools.cache(logging.getLogger(__name__).warning)


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = files.user_path(path)
        self.config_file = self.path / "config.json"
        self.partition_file = self.path / "partition.npz"
        self.scores_file = self.path / "scores.json"
        self.result_file = self.path / "result.json"
        self.model_file = self.exported_file("int8")
        self.exports_file = self.path / "exports.json"
        self.card_file = self.path / "model_card.md"
        self.report_file = self.path / "report.html"
        self.class_table = self.path / "scores_by_class.csv"
        self.client_table = self.path / "scores_by_client.csv"
        self.privacy_file = self.path / "privacy.json"
        self.taught_file = self.path / "taught.npz"
        self.clients_folder = self.path / "clients"
        self.site_model_file = self.path / "site_model.npz"
        self.samples_file = self.path / "vae_samples.npz"
        self.personal_file = self.path / "personal.jsonl"
        self.personal_table = self.path / "personal.csv"
        self.personal_scores_file = self.path / "personal_scores.json"
        self.personal_scores_table = self.path / "personal_scores.csv"
        self.personal_folder = self.path / "personal_models"
        self.tensorboard_folder = self.path / "tensorboard"
        self.diverged_file = self.path / "diverged.txt"
        self.handout_file = self.path / "handout.npz"
        self.start_file = self.path / "start.npz"
        self.measures_file = self.path / "measures.json"
        self.lineage_file = self.path / "earlier_runs.json"
        self.rule_options_file = self.path / "rule_options.json"  # Until there are scores.
        self.teacher_folder = self.path / "teacher"
        self.vae_folder = self.path / "vae"
        self.local_folder = self.path / local.FOLDER  # For files that show or name single images.
        self.held_out_folder = self.path / "held_out"
        self.copies_folder = self.path / copies.FOLDER
        self.checkpoints_folder = self.path / "checkpoints"
        self.checkpoints = Checkpoints(self.checkpoints_folder)
        self.metrics = MetricsLog(self.path / "metrics.jsonl")

    @property
    def owner(self) -> "RunFolder":
        """Returns the run that this one is a teacher or a fold of, or else this one itself."""
        for other in map(RunFolder, self.path.parents[:2]):
            is_fold = self.path.parent == other.held_out_folder
            if (is_fold or self.path == other.teacher_folder) and other.holds_run():
                return other
        return self

    @property
    def splits_file(self) -> Path:
        """Returns the splits' path, which is in `local/` if it may hold digests of patient ids."""
        own = self.owner.local_folder / _SPLITS
        return own if os.path.exists(own) else self.owner.path / _SPLITS

    @property
    def table_file(self) -> Path:
        return self.local_folder / "table.npz"

    @property
    def skipped_table(self) -> Path:
        return self.local_folder / "skipped.csv"

    @property
    def sites_file(self) -> Path:
        """Returns the path of the sites' states, which are written before the run is created."""
        return self.path / "sites.json"

    @property
    def phones_file(self) -> Path:
        """Returns the path of the phones' roster, which is written before the run is created."""
        return self.path / "phones.json"

    def exported_file(self, form: str) -> Path:
        return self.path / f"model_{form}.tflite"

    def client_store(self, client: int | str) -> ClientStore:
        return ClientStore(self.clients_folder / str(client))

    def golden_file(self, form: str) -> Path:
        return self.path / f"model_{form}.golden.json"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Locks the folder. The lock ends with the process, so a killed run leaves none."""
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
            ours = *self._own_paths(), self.sites_file, self.phones_file
            names = "|".join(re.escape(path.name) for path in ours)
            files.remove_partials(self.path, names)
            files.remove_partials(self.local_folder, r"\w+\.(csv|html|json|npz|txt)")
            files.remove_partials(self.copies_folder, rf"({names})\.gz")
            files.remove_partials(self.checkpoints_folder, checkpoints.NAME_PATTERN)
            yield
        finally:
            os.close(descriptor)

    def holds_run(self) -> bool:
        return os.path.exists(self.config_file)

    def create(self, config: RunConfig, partition: Partition) -> None:
        ours = self._own_paths()
        with contextlib.suppress(InputError):
            self.partition()  # A run that was killed as it began leaves only these.
            ours.remove(self.partition_file)
            ours.remove(self.path / _SPLITS)
            ours.remove(self.local_folder)
        for path in ours:
            if path.exists():
                raise InputError(f"{self.path} holds {path.name} but no run. Choose another --out.")
        self.save_partition(partition)
        self.save_config(config)  # Written last, as it marks the folder as a run.

    def refuse_changes(self, changes: list[str], advice: str = "") -> None:
        if changes:
            raise InputError(
                f"{self.path} holds a different run: {'; '.join(changes)}. "
                f"Choose another --out{advice}."
            )

    def discard(self) -> None:
        """Undoes `create`, for a run that turns out to be impossible before its first round."""
        made = self.partition_file, self.path / _SPLITS, self.start_file, self.rule_options_file
        for path in self.config_file, *made, self.taught_file, self.samples_file, self.lineage_file:
            path.unlink(missing_ok=True)
        helpers = self.teacher_folder, self.vae_folder
        for folder in *helpers, self.clients_folder, self.copies_folder, self.local_folder:
            shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            self.path.rmdir()

    def save_partition(self, partition: Partition) -> None:
        files.write_arrays(self.partition_file, dataclasses.asdict(partition), files.SHARED)

    def save_config(self, config: RunConfig) -> None:
        """Writes `config.json`, and puts whatever of it names files or patients in `local/`."""
        self._check_model_unchanged(config)
        whole = config.to_json()
        notes = list(map(local.without_examples, config.notes))
        stored = whole | {"settings": local.withheld(whole["settings"]), "notes": notes}
        if self.owner is self:
            local.store_warnings(self.local_folder, config.notes)
            local.store_settings(self.local_folder, whole["settings"], json.dumps(stored))
        self.save_json(self.config_file, stored)

    def save_history(self, history: SplitHistory, dataset: Dataset) -> None:
        has_only_images = np.isin(history.digests, dataset.digests).all()
        folder = self.path if has_only_images else files.private_folder(self.local_folder)
        history.write(folder / _SPLITS)

    def save_json(self, path: Path, value: dict[str, Any], indent: int | None = 2) -> None:
        files.write_json(path, value, indent, files.SHARED)
        copies.save(path, path.read_bytes())

    def save_model(self, form: str, content: bytes, golden: dict[str, Any]) -> None:
        files.write_bytes(self.exported_file(form), content, files.SHARED)
        files.write_json(self.golden_file(form), golden, indent=None, mode=files.SHARED)

    def config(self) -> RunConfig:
        if not self.holds_run():
            raise InputError(f"{self.path} is not a run folder: it has no config.json.")
        files.make_private(self.local_folder)  # Copying the folder may have reset its permissions.
        with files.reading_ours(self.config_file):
            stored = json.loads(self.config_file.read_bytes())
            own = local.restored(self.owner.local_folder, stored["settings"], json.dumps(stored))
            return RunConfig.from_json(stored | {"settings": own})

    def partition(self) -> Partition:
        with files.reading_ours(self.partition_file):
            return Partition(**files.read_arrays(self.partition_file))

    def split_history(self) -> SplitHistory | None:
        return SplitHistory.read(self.splits_file) if self.splits_file.exists() else None

    def last_round(self) -> int:
        """Returns the last round that the run ever finished, even if its checkpoint is gone."""
        exported = 0
        with contextlib.suppress(InputError):  # Exporting again is what mends result.json.
            exported = (self.result() or {}).get("rounds", 0)
        return max(exported, self._rounds_on_record())

    def history(self) -> list[Record]:
        """Returns the record of every finished round."""
        return self.metrics.through(self._rounds_on_record())

    def kept_checkpoint(self) -> Checkpoint:
        """Returns the checkpoint that is scored and exported, and never falls back to another."""
        config, last = self.config(), self.last_round()
        unit = config.settings.round_name
        self._check_model_unchanged(config)
        if not last:
            raise InputError(f"{self.path} has not finished a round yet.")
        if last < (planned := config.settings.method.rounds):
            _warn_once(f"{self.path} has finished only {last} of its {planned} {unit}s.")
        if config.settings.scoring.is_selective and last == self._rounds_on_record():
            best = best_record(self.metrics, config.settings, last)
            return best_checkpoint(self.checkpoints, best)
        if checkpoint := self.checkpoints.of_round(last):
            return checkpoint
        raise InputError(
            f"{self.checkpoints.path_of(last)} is damaged or missing. Put it back, or give the "
            f"run's training command again, which redoes {unit} {last}."
        )

    def kept_record(self) -> Record:
        return self.metrics.through(self.kept_checkpoint().round)[-1]

    def result(self) -> dict[str, Any] | None:
        return _optional_json(self.result_file, "rounds", "kept_round", "test_accuracy")

    def scores(self) -> dict[str, Any] | None:
        return _optional_json(self.scores_file, "accuracy")

    def measures(self) -> dict[str, float]:
        """Returns the accuracies under quantization that `lct reproduce` has stored."""
        return _optional_json(self.measures_file) or {}

    def privacy(self) -> dict[str, Any] | None:
        """Returns the guarantee of the run's weights, if they have one: a ledger with a `unit`."""
        ledger = self.ledger()
        return None if unaccounted(self.config().settings) else ledger

    def ledger(self) -> dict[str, Any] | None:
        """Returns a private run's ledger, which must count at least every finished round."""
        finished = self.checkpoints.latest_round()
        ledger = _optional_json(self.privacy_file, "noised_rounds", "epsilon", "delta")
        is_private = self.config().settings.aggregation.privacy_flag
        if is_private and (ledger["noised_rounds"] if ledger else 0) < finished:
            raise InputError(
                f"{self.privacy_file} was changed or removed, so the privacy that this run has "
                "spent is unknown. Put the file back."
            )
        return records.ledger(ledger) if ledger else None

    def personal(self) -> list[dict[str, Any]]:
        """Returns the fine-tuning record of each finished client, for the current kept model."""
        done = MetricsLog(self.personal_file).read()
        stamp = self.personal_stamp() if done else {}
        return [record for record in done if stamp.items() <= record.items()]

    def personal_scores(self, is_compared: bool = False) -> dict[str, Any] | None:
        """Returns the clients' accuracies after the last round, if they have models of their own.

        In a comparison with such a run, any other has them too.
        """
        stored = _optional_json(self.personal_scores_file, "round")
        is_wanted = stored and (is_compared or stored["is_personal"])
        return stored if stored and is_wanted and stored["round"] == self.last_round() else None

    def personal_stamp(self) -> dict[str, int]:
        rounds = self.config().settings.scoring.personalize
        return {"round": self.kept_checkpoint().round, "fine_tuning_rounds": rounds}

    def arrays(self, path: Path) -> dict[str, np.ndarray] | None:
        with files.reading_ours(path):
            return files.read_arrays(path) if path.exists() else None

    def rule(self) -> dict[str, Any] | None:
        """Returns the description of the last export's rule, if that had one."""
        return (self.scores() or {}).get("rule")

    def start_weights(self) -> dict[str, np.ndarray]:
        """Returns the warm start's weights, or nothing for a run that started at random."""
        with files.reading_ours(self.start_file):
            return files.read_arrays(self.start_file) if self.config().starts_trained else {}

    def costs(self, last_round: int) -> dict[str, Any]:
        """Sums the costs of the rounds so far, and of any that trained a VAE or a teacher."""
        rounds = self.metrics.through(last_round)
        for helper in self.vae_folder, self.teacher_folder:
            rounds += RunFolder(helper).history()
        return {key: sum(record[key] for record in rounds) for key in COSTS}

    def exports(self) -> dict[str, Any]:
        exports = _optional_json(self.exports_file) or {}
        with files.reading_ours(self.exports_file):
            for figures in exports.values():
                _check_numbers(figures, "bytes", "accuracy", "latency_seconds")
        return exports

    def _rounds_on_record(self) -> int:
        logged = max((record["round"] for record in self.metrics.read()), default=0)
        saved = self.checkpoints.rounds()
        # A round is logged just before it is saved, and until then the two before it are there.
        is_being_saved = saved[-2:] == [n for n in (logged - 2, logged - 1) if n > 0]
        return max([0, logged - is_being_saved, *saved])

    def _own_paths(self) -> list[Path]:
        named = [path for path in vars(self).values() if isinstance(path, Path)]
        exported = [*map(self.exported_file, FORMATS), *map(self.golden_file, FORMATS)]
        others = self.metrics.path, self.path / _SPLITS
        return [path for path in (*named, *exported, *others) if path != self.path]

    def _check_model_unchanged(self, config: RunConfig) -> None:
        """Refuses an edit of config.json under which the same weights would give other answers."""
        if not (copy := copies.saved(self.config_file)):
            return
        was, now = (_model_terms(each) for each in (RunConfig.from_json(json.loads(copy)), config))
        if changed := [name for name in was if was[name] != now[name]]:
            raise InputError(
                f"{self.config_file} was changed: this run's {changed[0]} was {was[changed[0]]}."
            )


def _model_terms(config: RunConfig) -> dict[str, Any]:
    terms = config.settings.values() | vars(config)
    names = "model", "normalization", "heads", "architecture", "image_shape", "class_names", "keep"
    return {name: terms[name] for name in names}


def _optional_json(path: Path, *numbers: str) -> dict[str, Any] | None:
    with files.reading_ours(path):
        if (content := copies.read(path)) is None:
            return None
        _check_numbers(stored := json.loads(content), *numbers)
        return stored


def _check_numbers(stored: Any, *keys: str) -> None:
    if not isinstance(stored, dict) or not all(isinstance(stored[k], int | float) for k in keys):
        raise TypeError
