"""What a dataset and its partition hold."""

import os
from pathlib import Path
from typing import Any

from lct_tf.data.loading import load_dataset
from lct_tf.data.partitions import partition_dataset
from lct_tf.data.saving import save_npz
from lct_tf.data.splits import split_dataset
from lct_tf.options import accept
from lct_tf.settings import DATA_OPTIONS, Settings


def describe_data(*, save: str | os.PathLike[str] | None = None, **options: Any) -> dict[str, Any]:
    """Reads, splits and partitions as `federate` would. Each option is a flag of `lct data`."""
    settings = Settings.pick(accept(options, DATA_OPTIONS))
    dataset = load_dataset(settings.data)
    splits = split_dataset(dataset, settings.data, settings.method.seed)
    partition = partition_dataset(dataset, splits, settings.partition, settings.method.seed)
    if save:
        save_npz(Path(save).expanduser(), dataset, splits)
    return {
        "train_examples": len(splits.train),
        "val_examples": len(splits.validation),
        "test_examples": len(splits.test),
        "image_shape": list(dataset.image_shape),
        "class_names": dataset.class_names,
        "class_counts": partition.class_counts.sum(axis=0).tolist(),
        "client_names": partition.client_names.tolist(),
        "client_sizes": partition.client_sizes.tolist(),
        "client_class_counts": partition.class_counts.tolist(),
        "skipped": [],
    }
