"""Parquet files with an encoded image in each row, as Hugging Face publishes them."""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from lct_tf.data import limits
from lct_tf.data.names import tidy
from lct_tf.data.pictures.batches import decoded_batches
from lct_tf.data.pictures.cells import known, patient_in, split_in, split_of_file
from lct_tf.data.pictures.groups import with_groups
from lct_tf.data.pictures.header import column_for, listed
from lct_tf.data.pictures.listing import Picture, folder_of
from lct_tf.data.pictures.sheets import as_cell
from lct_tf.data.pictures.split_columns import with_splits
from lct_tf.data.source import (
    SPLIT_NAMES,
    Contents,
    Skipped,
    Source,
    Split,
    split_named,
    version_of,
)
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings

_ROWS_AT_ONCE = 64


@dataclasses.dataclass(frozen=True)
class _Shard:
    path: Path
    image_column: str
    pictures: list[Picture]  # One for each row, as yet without content.
    spare: dict[str, list[str]]
    class_names: list[str] | None


def source(
    name: str,
    folder: Path,
    files: Sequence[str],
    settings: DataSettings,
    fetch: Callable[[str], bytes | None] = lambda path: None,
) -> Source:
    """`fetch` gives the image of a row that has only a path."""

    def read() -> Contents:
        skipped: list[Skipped] = []
        notes: list[str] = []
        shards = [_shard(folder, file, settings) for file in _of_one_dataset(folder, files, notes)]
        pictures = [picture for shard in shards for picture in shard.pictures]
        limits.EXAMPLES.check(len(pictures), name)
        spare = {
            heading: [cell for shard in shards for cell in shard.spare[heading]]
            for heading in shards[0].spare
            if all(heading in shard.spare for shard in shards)
        }
        if not settings.split_column:
            pictures, _ = with_splits(pictures, spare, notes)
        grouped, _ = with_groups(pictures, spare, settings, notes)
        contents = (content for shard in shards for content in _contents(shard, fetch))
        filled = _with_content(grouped, contents, skipped)
        batches = decoded_batches(str(folder), filled, len(pictures), settings, skipped, notes)
        names = shards[0].class_names
        agree = all(shard.class_names == names for shard in shards)
        return Contents(batches, names if agree else None, skipped, notes)

    return Source(name, version_of(folder / file for file in files), read)


def holds_images(path: Path) -> bool:
    with _opened(path) as file:
        return any(map(_is_image, file.schema_arrow))


def _of_one_dataset(folder: Path, files: Sequence[str], notes: list[str]) -> Sequence[str]:
    """Leaves out shards such as `extra` or `unlabeled` where the others name splits."""
    used = [file for file in files if split_of_file(file) is not None] or files
    if others := sorted(set(files) - set(used)):
        notes.append(f"These name no train, val or test split, and are not used: {listed(others)}.")
    homes = {"/".join(n for n in folder_of(file) if split_named(n) is None) for file in used}
    if len(homes) > 1:
        names = listed(sorted(home or "." for home in homes))
        raise InputError(f"{folder} has Parquet files in {names}. Give one of them as --dataset.")
    return used


def _shard(folder: Path, name: str, settings: DataSettings) -> _Shard:
    path, split = folder / name, split_of_file(name)
    with _opened(path) as file:
        limits.EXAMPLES.check(file.metadata.num_rows, path)
        for group in range(file.num_row_groups):
            limits.ROW_GROUP_BYTES.check(file.metadata.row_group(group).total_byte_size, path)
        schema = file.schema_arrow
        image = _image_column(schema, path, settings)
        headings = [field.name for field in schema if not _is_image(field)]
        has_paths = any(leaf.path == f"{image}.path" for leaf in file.schema)
        paths = file.read([f"{image}.path"]).flatten()[0].to_pylist() if has_paths else []
        columns = {
            heading: _cells(values, _class_names(schema, heading), path)
            for heading, values in file.read(headings).to_pydict().items()
        }
        count = file.metadata.num_rows

    own = dataclasses.replace(settings, labels=str(path))
    roles = {
        role: headings[column]
        for role in ("label", "client", "patient", "split")
        if (column := column_for(role, headings, own)) is not None
    }
    others = [heading for heading in headings if heading not in roles.values()]
    likely = [heading for heading in others if _class_names(schema, heading)] or others
    if "label" not in roles and len(likely) == 1:
        roles["label"] = likely[0]
    if "label" not in roles and (others or split != Split.TEST):
        raise InputError(
            f"Which column of {path} holds the labels? "
            f"Give --label_column; it has {listed(schema.names)}."
        )
    cells = {role: columns.pop(heading) for role, heading in roles.items()}
    pictures = []
    for row in range(count):
        facts = {role: column[row] for role, column in cells.items()}
        named = split_in(facts.get("split", ""), roles.get("split", ""), f"{path}, row {row + 1}")
        pictures.append(
            Picture(
                f"{name}, row {row + 1}" + (f": {paths[row]}" if paths and paths[row] else ""),
                facts.get("label", ""),
                SPLIT_NAMES.get(named, Split.UNASSIGNED if split is None else split),
                facts.get("client", ""),
                patient_in(facts.get("patient", "")),
            )
        )
    return _Shard(path, image, pictures, columns, _class_names(schema, roles.get("label", "")))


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
        raise InputError(f"{path} has images in {listed(images)}. Choose one with --file_column.")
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
        cells = [known(tidy(as_cell(value))) for value in values]
        is_signed = set(cells) == {"-1", "1"}
        return [cell if is_signed or cell != "-1" else "" for cell in cells]
    name_of: dict[int | None, str] = {None: "", -1: "", **dict(enumerate(names))}
    if unknown := set(values) - set(name_of):
        raise InputError(f"{path} has the label {unknown.pop()}, but {len(names)} class names.")
    return [name_of[value] for value in values]


def _with_content(
    pictures: Iterable[Picture], contents: Iterable[bytes | None], skipped: list[Skipped]
) -> Iterator[Picture]:
    for picture, content in zip(pictures, contents, strict=True):
        if picture.label and content:
            yield picture._replace(content=content)
        else:
            reason = "no image in the row" if picture.label else "no label"
            skipped.append(Skipped(picture.file, reason))


def _contents(shard: _Shard, fetch: Callable[[str], bytes | None]) -> Iterator[bytes | None]:
    with _opened(shard.path) as file:
        for batch in file.iter_batches(_ROWS_AT_ONCE, columns=[shard.image_column]):
            for value in batch.column(0).to_pylist():
                cell = value if isinstance(value, dict) else {"bytes": value}
                yield cell["bytes"] or fetch(str(cell.get("path")))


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
