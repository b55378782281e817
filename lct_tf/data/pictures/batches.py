"""Decodes a table's images, in parallel and in order."""

import collections
import contextlib
import itertools
from collections.abc import Iterable, Iterator

from tqdm import tqdm

from lct_tf.data.decoding import Decoded, File, decode_files
from lct_tf.data.pictures.cells import NONE
from lct_tf.data.source import SPLIT_NAMES, Batch, Contents, Skipped, Split
from lct_tf.data.table import Table
from lct_tf.ordering import in_order
from lct_tf.process_pool import Children, available_cores
from lct_tf.settings import DataSettings

# A chunk is a hundredth of the files, within these bounds: a few large photographs still
# reach every core, and many small files cost few messages.
_CHUNK_SIZES = (16, 512)
_MOST_DECODERS = 16


def contents_of(
    table: Table,
    images: Iterable[File],
    settings: DataSettings,
    class_names: list[str] | None = None,
) -> Contents:
    """`images` has a path, or the encoded image itself, for each of the table's rows."""
    batches = _batches(table, images, settings)
    return Contents(
        batches, class_names, table.skipped, table.notes, table.sources, table.suspected
    )


def _batches(table: Table, images: Iterable[File], settings: DataSettings) -> Iterator[Batch]:
    roles = "label", "split", "client", "patient", "group"
    rows, count = zip(table.files, *(table[role] for role in roles), strict=True), len(table.files)
    depths: collections.Counter[int | None] = collections.Counter()
    with tqdm(
        desc="Decoding", total=count, unit=" images", disable=None, leave=False, delay=1
    ) as bar:
        for decoded in _decoded(iter(images), count, settings):
            kept = []
            for (image, own, problem, bits), (file, label, split, client, patient, group) in zip(
                decoded, rows, strict=False
            ):
                depths[bits] += 1
                if image is None:
                    table.skipped.append(Skipped(file, problem))
                    continue
                if own and not patient and settings.patient_column != NONE:  # As DICOM has.
                    patient = own
                    table.sources.setdefault("patient", "the files' own ids")
                kept.append(
                    (
                        image,
                        label,
                        SPLIT_NAMES.get(split, Split.UNASSIGNED),
                        client,
                        patient,
                        file,
                        group,
                        bits,
                    )
                )
            bar.update(len(decoded))
            if kept:
                yield Batch(*zip(*kept, strict=True))
    if len(guesses := sorted((bits, n) for bits, n in depths.items() if bits)) > 1:
        shares = ", ".join(f"{n:,} as {bits} bits" for bits, n in guesses)
        table.notes.append(
            f"By their brightest pixels, 16-bit files were read in different ways ({shares}). "
            "If they share one scale, give it as --bit_depth."
        )


def _decoded(images: Iterator[File], count: int, settings: DataSettings) -> Iterator[list[Decoded]]:
    size = min(max(count // 100, _CHUNK_SIZES[0]), _CHUNK_SIZES[1])
    chunks = iter(lambda: list(itertools.islice(images, size)), [])
    if count <= 2 * _CHUNK_SIZES[0]:
        yield from (decode_files(chunk, settings) for chunk in chunks)
        return
    environments = [{"OPENBLAS_NUM_THREADS": "1"}] * min(available_cores(), _MOST_DECODERS)
    with contextlib.closing(Children("Decoder", environments)) as decoders:
        yield from in_order(decoders, ((decode_files, chunk, settings) for chunk in chunks))
