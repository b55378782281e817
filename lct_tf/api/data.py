"""Describes a dataset and its partition, for `lct data`."""

import dataclasses
import os
from typing import Any

from lct_tf import files, recipes
from lct_tf.configuration.splitting import divide
from lct_tf.data import duplicates
from lct_tf.data.loading import load_dataset, with_stored_dataset
from lct_tf.data.partition_file import write_partition
from lct_tf.data.saving import save_npz
from lct_tf.options import accept
from lct_tf.report import overwriting
from lct_tf.report.contact_sheet import write_contact_sheet
from lct_tf.report.sheet import write_sheet
from lct_tf.settings import DATA_OPTIONS, Settings


def describe_data(
    *,
    save: str | os.PathLike[str] | None = None,
    contact_sheet: str | os.PathLike[str] | None = None,
    save_partition: str | os.PathLike[str] | None = None,
    save_sheet: str | os.PathLike[str] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Reads, splits and partitions as `federate` would. Each option is a flag of `lct data`."""
    given = accept(with_stored_dataset(options), DATA_OPTIONS)
    settings = Settings.pick(recipes.before_reading(given) | given)
    npz_file = files.destination(save, ".npz") if save else None
    sheet_file = files.destination(contact_sheet, ".png") if contact_sheet else None
    json_file = files.destination(save_partition, ".json") if save_partition else None
    if table_file := files.destination(save_sheet, ".csv") if save_sheet else None:
        overwriting.check_replaceable(table_file, "--save_sheet")
    dataset = load_dataset(settings.data)
    if table_file:  # Written first, since the user may need it to mend splits that are refused.
        write_sheet(table_file, dataset, settings.data.group_column)
        overwriting.record_written(table_file)
    splits, partition, _, warnings = divide(dataset, settings)
    if npz_file:
        save_npz(npz_file, dataset, splits)
    if json_file:
        source = load_dataset(dataclasses.replace(settings.data, partition_file=None))
        write_partition(json_file, source, partition)
    sheet_file = sheet_file or files.cache_folder("sheets") / f"{dataset.fingerprint[:12]}.png"
    write_contact_sheet(sheet_file, dataset, partition, settings.method.seed)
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
        "ks_statistic": partition.ks_statistic(),
        "sources": dict(dataset.sources),
        "sheet": table_file and str(table_file),
        "skipped": [{"file": file, "reason": reason} for file, reason in dataset.skipped],
        "duplicates": duplicates.conflicts(dataset, splits),
        "warnings": warnings,
        "contact_sheet": str(sheet_file),
    }
