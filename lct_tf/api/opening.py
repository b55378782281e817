"""Opens a trained model for scoring, whether it is a run, a site's folder or an exported file."""

import dataclasses
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from lct_tf import files
from lct_tf.api.model_file import ModelFile, read_model_file
from lct_tf.backends.sites import require_flower
from lct_tf.configuration import reopening
from lct_tf.data.aliases import client_aliases, renamed
from lct_tf.data.dataset import Dataset
from lct_tf.data.history import SplitHistory
from lct_tf.data.partitions import Partition
from lct_tf.evaluation.confidence import attach_rule, rule_from_description
from lct_tf.export.labels import Preparation, read_preparation
from lct_tf.federated.plan import global_weights
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import DataSettings, MovedData
from lct_tf.training.solved_head import without_classes
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)


def _no_images() -> tuple[Dataset, Partition]:
    raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Model:
    """Holds a trained model. An exported file has only what its run folder adds, if any."""

    path: Path
    file: ModelFile | None
    history: SplitHistory | None = None  # The splits of the images that it has seen.
    data: DataSettings = dataclasses.field(default_factory=DataSettings)  # How they were read.
    sites: Sequence[str] = ()
    config: RunConfig | None = None
    weights: Arrays = dataclasses.field(default_factory=dict)
    kept_round: int | None = None
    own_images: Callable[[], tuple[Dataset, Partition]] = _no_images

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def class_names(self) -> Sequence[str]:
        described = self.config or self.file
        assert described is not None
        return described.class_names

    @property
    def image_size(self) -> tuple[int, int]:
        if self.config:
            return self.config.image_shape[:2]
        assert self.file is not None
        return self.file.model.image_size

    @property
    def preparation(self) -> Preparation:
        if self.file and read_preparation(self.file.content):
            return self.file.preparation
        if self.config and self.config.bit_depths:
            return Preparation.of(self.config)
        max_crop = self.config.settings.data.max_crop if self.config else 1
        return Preparation(max_crop, self.data.bit_depths)


def open_model(given: str | os.PathLike[str], moved: MovedData, is_run: bool) -> Model:
    if (path := files.user_path(given)).is_dir() or is_run:
        return _open_folder(RunFolder(given), moved)
    file, folder = read_model_file(path), RunFolder(path.parent)
    if folder.exported_file(path.stem.removeprefix("model_")) != path:
        return Model(path, file)
    if folder.site_model_file.exists():
        around = _open_folder(folder, moved)
        return Model(path, file, around.history, around.data)
    if not folder.holds_run():
        return Model(path, file)
    sites = folder.partition().client_names.tolist()
    return Model(path, file, folder.split_history(), folder.config().settings.data, sites)


def _open_folder(folder: RunFolder, moved: MovedData) -> Model:
    if folder.site_model_file.exists():
        require_flower()
        from lct_tf.backends.sites.own_model import reopen

        config, weights, kept_round, site, _ = stored = reopen(folder, moved)
        history, data = site.memory.history(config.data_fingerprint), site.source
        own_images, sites = stored.own_images, []
    else:
        config, partition, kept = folder.config(), folder.partition(), folder.kept_checkpoint()
        kept_round, data = kept.round, moved.applied_to(config.settings.data)
        weights, sites = global_weights(kept.state), partition.client_names.tolist()
        history = folder.split_history()
        if (exported := (folder.result() or {}).get("kept_round", kept_round)) == kept_round:
            rule = rule_from_description(folder.rule(), names := config.class_names)
            if rule:
                weights = without_classes(weights, [*rule["untrained"]], len(names), rule["scale"])
            weights = attach_rule(weights, rule)
        else:
            message = "The int8 model is of round %d, and the float one of round %d."
            _log.warning(message, exported, kept_round)

        def own_images() -> tuple[Dataset, Partition]:
            dataset = reopening.data_of(folder, moved)
            return dataset, renamed(partition, client_aliases(dataset))

    file = read_model_file(folder.model_file) if folder.model_file.exists() else None
    return Model(folder.path, file, history, data, sites, config, weights, kept_round, own_images)
