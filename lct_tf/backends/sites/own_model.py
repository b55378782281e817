"""Writes the final model at a site, scores it on the site's images, and reopens it."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lct_tf import files, trees
from lct_tf.backends.sites.site_data import SiteData
from lct_tf.data.dataset import Dataset
from lct_tf.data.partitions import Partition
from lct_tf.errors import InputError
from lct_tf.evaluation.metrics import score
from lct_tf.export.golden import golden_cases
from lct_tf.federated.client import Client, Shard
from lct_tf.federated.job import Job
from lct_tf.federated.tasks.personalize import trained_alone
from lct_tf.federated.worker import Worker
from lct_tf.runs import local
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.migration import records
from lct_tf.settings import DataSettings, MovedData, SiteSettings
from lct_tf.trees import Arrays


def write_files(worker: Worker, folder: Path, forms: list[str], model: Arrays) -> None:
    weights, ranges = trees.branch(model, "weights"), trees.branch(model, "ranges")
    for form in forms:
        content = worker.export(form, weights, ranges)
        RunFolder(folder).save_model(form, content, golden_cases(content))


def alone_and_federated(worker: Worker, shard: Shard, model: Arrays) -> dict[str, Any]:
    """Scores a model trained alone and the federated one on the site's test images, locally."""
    config, (rows, labels, *_) = worker.job.config, shard.held_out
    if not len(rows):
        return {}
    alone = trained_alone(Client(worker, shard, {}), trees.branch(model, "start"))
    both = {"alone": alone, "federated": trees.branch(model, "weights")}
    logits = {name: worker.logits(weights, rows) for name, weights in both.items()}
    counts = np.bincount(shard.own.labels, minlength=len(config.class_names))
    about = labels, config.class_names, counts, config.settings.scoring.positive_class
    return {name: score(each, *about) for name, each in logits.items() if np.isfinite(each).all()}


def save(
    folder: Path, weights: Arrays, job: Job, data: SiteData, terms: Mapping[str, Any], counted: Any
) -> None:
    """Stores what `lct evaluate` needs in the site's folder."""
    about = {"site": data.site, "kept_round": counted and counted["of_rounds"], "terms": terms}
    about |= {"config": job.config.to_json(), "data": local.withheld(vars(data.source))}
    run = job.config.data_fingerprint + data.site
    local.store_settings(RunFolder(folder).local_folder, vars(data.source), run)
    write(RunFolder(folder).site_model_file, trees.flatten({"weights": weights}), about)


class Stored(NamedTuple):
    config: RunConfig
    weights: Arrays
    kept_round: int
    data: SiteData
    terms: Mapping[str, Any]

    def own_images(self) -> tuple[Dataset, Partition]:
        data, run = self.data, self.config.data_fingerprint
        local.check_restored("This site's folder", vars(data.source))
        held, own = data.memory.held(run), data.hold(self.terms, run, is_over=True)
        if not held or held.fingerprint != own.dataset.fingerprint:
            raise InputError(f"{data.source.dataset} does not hold the data that this site had.")
        nobody, names = np.zeros_like(own.dataset.clients), [data.site]
        dataset = dataclasses.replace(own.dataset, clients=nobody, client_names=names)
        return dataset, dataclasses.replace(own.partition, client_names=np.array(names))


def reopen(folder: RunFolder, moved: MovedData) -> Stored:
    model, about = read(folder.site_model_file)
    config = RunConfig.from_json(about["config"])
    run = config.data_fingerprint + about["site"]
    source = DataSettings(**local.restored(folder.local_folder, about["data"], run))
    data = SiteData(moved.applied_to(source), SiteSettings(), folder.path, about["site"])
    weights, terms = trees.branch(model, "weights"), records.terms(about["terms"])
    return Stored(config, weights, about["kept_round"], data, terms)


def write(path: Path, arrays: Arrays, about: Mapping[str, Any]) -> None:
    """Stores arrays, whose names have slashes, together with JSON values, whose names have none."""
    texts = {key: np.frombuffer(json.dumps(each).encode(), np.uint8) for key, each in about.items()}
    files.write_arrays(path, arrays | texts)


def read(path: Path) -> tuple[Arrays, dict[str, Any]]:
    stored = RunFolder(path.parent).arrays(path) or {}
    about = {key: json.loads(each.tobytes()) for key, each in stored.items() if "/" not in key}
    return {key: each for key, each in stored.items() if key not in about}, about
