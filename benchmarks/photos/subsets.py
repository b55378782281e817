"""Folders of links to some of a dataset's photographs, with the test split of a run on them all."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lct_tf import seeds
from lct_tf.configuration.resolving import configure
from lct_tf.configuration.splitting import divide
from lct_tf.data.partitions import Partition


def with_labels_for(count: int, source: str, seed: int, out: Path) -> tuple[Path, Path]:
    """Returns a dataset with that many training photographs, and a folder of the other ones."""
    files, partition = _divided(source, seed, 1)
    rows = seeds.generator(seed, "labelled").permutation(partition.train)
    folder = out / f"{count} labels of seed {seed}"
    parts = {"data/train": rows[:count], "data/test": partition.test, "rest": rows[count:]}
    _link(files, parts, folder)
    return folder / "data", folder / "rest"


def at_sites(sites: int, source: str, seed: int, folder: Path) -> list[Path]:
    """Gives each site a client's training photographs at beta 0.1, and its part of the test."""
    files, partition = _divided(source, seed, sites)
    for site in range(sites):
        parts = {"train": partition.share(site, seed).rows, "test": partition.test[site::sites]}
        _link(files, parts, folder / f"photos{site}")
    return [folder / f"photos{site}" for site in range(sites)]


def _divided(source: str, seed: int, clients: int) -> tuple[list[Path], Partition]:
    config, dataset = configure({"dataset": source, "seed": seed, "clients": clients, "beta": 0.1})
    files = [Path(source, name).resolve() for name in dataset.image_file.names()]
    return files, divide(dataset, config.settings).partition


def _link(files: list[Path], parts: Mapping[str, np.ndarray], folder: Path) -> None:
    for part, rows in parts.items():
        for file in (files[row] for row in rows):
            link = folder / part / file.parent.name / file.name
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.is_symlink():
                link.symlink_to(file)
