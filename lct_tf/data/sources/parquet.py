"""Parquet files with an encoded image in each row, as Hugging Face publishes them."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from lct_tf.data import limits
from lct_tf.data.names import listed, tidy
from lct_tf.data.pictures import header
from lct_tf.data.pictures.batches import contents_of
from lct_tf.data.pictures.cells import split_of, split_of_file
from lct_tf.data.pictures.exports import as_cell
from lct_tf.data.pictures.groups import add_groups
from lct_tf.data.pictures.listing import folder_of
from lct_tf.data.source import Contents, Source, version_of
from lct_tf.data.table import Table, checked
from lct_tf.errors import InputError, Question, Reading
from lct_tf.settings import DataSettings

_ROWS_AT_ONCE = 64


def source(
    name: str,
    folder: Path,
    files: Sequence[str],
    settings: DataSettings,
    fetch: Callable[[str], bytes | None] = lambda path: None,
) -> Source:
    """`fetch` gives the image of a row that has only a path."""

    def read() -> Contents:
        notes: list[str] = []
        shards = _of_one_dataset(folder, files, notes)
        table = checked(lambda each: _table(folder, shards, each, name), settings)
        table.notes += notes
        kept, names = set(table.files), _rows(folder, shards, settings).files
        images = (each for shard in shards for each in _images(folder / shard, settings, fetch))
        heading = table.sources.get("label", "").removeprefix("the column ")[1:-1]
        classes = [_class_names(_schema(folder / shard), heading) for shard in shards]
        agreed = classes[0] if classes.count(classes[0]) == len(classes) else None
        return contents_of(
            table, itertools.compress(images, map(kept.__contains__, names)), settings, agreed
        )

    return Source(name, version_of(folder / file for file in files), read)


def holds_images(path: Path) -> bool:
    return any(map(_is_image, _schema(path)))


def _of_one_dataset(folder: Path, files: Sequence[str], notes: list[str]) -> Sequence[str]:
    """Leaves out shards such as `extra` or `unlabeled` where the others name splits."""
    used = list(filter(split_of_file, files)) or files
    if others := sorted(set(files) - set(used)):
        notes.append(f"These name no train, val or test split, and are not used: {listed(others)}.")
    homes = {"/".join(n for n in folder_of(file) if not split_of(n)) for file in used}
    if len(homes) > 1:
        names = listed(sorted(home or "." for home in homes))
        raise InputError(f"{folder} has Parquet files in {names}. Give one of them as --dataset.")
    return used


def _table(folder: Path, shards: Sequence[str], settings: DataSettings, name: str) -> Table:
    table, schema = _rows(folder, shards, settings), _schema(folder / shards[0])
    header.check_flags(list(table.spare), name, settings)
    splits = table.columns.pop("split")
    header.with_roles(table, name, settings).fill("split", splits, "the files' names")
    if "label" not in table.columns:
        likely = [heading for heading in table.spare if _class_names(schema, heading)]
        if len(likely := likely or list(table.spare)) != 1:
            cause = f"Which column of {name} holds the labels? It has {listed(schema.names)}."
            raise Question(cause, header.label_readings(table.spare))
        table.fill("label", table.spare.pop(likely[0]), f"the column {likely[0]!r}")
    table.drop_unlabelled({})
    add_groups(table, settings, root="")
    return table


def _rows(folder: Path, shards: Sequence[str], settings: DataSettings) -> Table:
    """Reads every column but the images."""
    table = Table([], {"split": []})
    for shard in shards:
        with _opened(path := folder / shard) as file:
            before, count, schema = len(table.files), file.metadata.num_rows, file.schema_arrow
            limits.EXAMPLES.check(before + count, path)
            for group in range(file.num_row_groups):
                limits.ROW_GROUP_BYTES.check(file.metadata.row_group(group).total_byte_size, path)
            leaf = f"{_image_column(schema, path, settings)}.path"
            has_paths = any(each.path == leaf for each in file.schema)
            paths = file.read([leaf]).flatten()[0].to_pylist() if has_paths else [None] * count
            columns = file.read([n.name for n in schema if not _is_image(n)]).to_pydict()
        table.files += (f"{shard}, row {n}" + f": {p}" * bool(p) for n, p in enumerate(paths, 1))
        table.columns["split"] += [split_of_file(shard)] * count
        for heading in {**table.spare, **columns}:
            values, names = columns.get(heading, [None] * count), _class_names(schema, heading)
            table.spare.setdefault(heading, [""] * before).extend(_cells(values, names, path))
    return table


def _schema(path: Path) -> Any:
    with _opened(path) as file:
        return file.schema_arrow


def _is_image(field: Any) -> bool:
    import pyarrow as pa

    kind = field.type
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _image_column(schema: Any, path: Path, settings: DataSettings) -> str:
    images: list[str] = [field.name for field in schema if _is_image(field)]
    if not images:
        raise InputError(f"{path} has no column of encoded images; it has {listed(schema.names)}.")
    usual = [name for name in images if name.lower() in ("image", "img")]
    named = [name for name in images if name == settings.file_column]
    chosen = named if settings.file_column else usual or images
    if len(chosen) != 1:
        readings = (Reading({"file_column": each}, f"{each!r} has the images") for each in images)
        raise Question(f"{path} has images in {listed(images)}.", readings)
    return chosen[0]


def _class_names(schema: Any, heading: str) -> list[str] | None:
    """The names of a ClassLabel feature, which Hugging Face keeps in the file's metadata."""
    with contextlib.suppress(KeyError, TypeError):
        feature = json.loads(schema.metadata[b"huggingface"])["info"]["features"][heading]
        return [str(name) for name in feature["names"]]
    return None


def _cells(values: list[Any], names: list[str] | None, path: Path) -> list[str]:
    """Hugging Face writes -1 where a label is withheld."""
    if not names:
        return [tidy(as_cell(value)) for value in values]
    name_of: dict[int | None, str] = {None: "", -1: "", **dict(enumerate(names))}
    if unknown := set(values) - set(name_of):
        raise InputError(f"{path} has the label {unknown.pop()}, but {len(names)} class names.")
    return [name_of[value] for value in values]


def _images(
    path: Path, settings: DataSettings, fetch: Callable[[str], bytes | None]
) -> Iterator[bytes]:
    with _opened(path) as file:
        column = _image_column(file.schema_arrow, path, settings)
        for batch in file.iter_batches(_ROWS_AT_ONCE, columns=[column]):
            for value in batch.column(0).to_pylist():
                cell = value if isinstance(value, dict) else {"bytes": value}
                yield cell["bytes"] or fetch(str(cell.get("path"))) or b""


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            yield file
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a Parquet file: {error}") from error
