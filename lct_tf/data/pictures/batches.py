"""Decoding pictures in parallel, and in order."""

import collections
import contextlib
import itertools
from collections.abc import Iterable, Iterator

from tqdm import tqdm

from lct_tf.data.decoding import Decoded, decode_files
from lct_tf.data.pictures.header import NO_COLUMN
from lct_tf.data.pictures.listing import Picture
from lct_tf.data.revisions import Revision, notes_on
from lct_tf.data.source import Batch, Skipped, Suspected
from lct_tf.files import reading
from lct_tf.ordering import in_order
from lct_tf.process_pool import Children, available_cores
from lct_tf.settings import DataSettings

# A chunk is a hundredth of the files, within these bounds: a few large photographs still
# reach every core, and many small files cost few messages.
_CHUNK_SIZES = (16, 512)
_MOST_DECODERS = 16


def decoded_batches(
    root: str,
    pictures: Iterable[Picture],
    count: int,
    settings: DataSettings,
    skipped: list[Skipped],
    notes: list[str],
) -> Iterator[Batch]:
    uses_patients = settings.patient_column != NO_COLUMN
    files_name_patients = True  # As DICOM does.
    guesses: collections.Counter[int] = collections.Counter()
    revisions: collections.Counter[Revision] = collections.Counter()
    bar = tqdm(desc="Decoding", total=count, unit=" images", disable=None, leave=False, delay=1)
    with reading(root), bar:
        for chunk, decoded in _decoded(root, pictures, count, settings):
            rows = []
            for picture, result in zip(chunk, decoded, strict=True):
                image, patient, problem, bits, revised = result
                if revised:
                    revisions.update(revised)
                if bits:
                    guesses[bits] += 1
                if image is None:
                    skipped.append(Skipped(picture.file, problem))
                else:
                    files_name_patients &= bool(patient and not picture.patient)
                    patient = (picture.patient or patient) if uses_patients else ""
                    facts = picture.label, picture.split, picture.client, patient, picture.file
                    rows.append((image, *facts, picture.group, bits))
            bar.update(len(chunk))
            if rows:
                yield Batch(*zip(*rows, strict=True))
    if files_name_patients:
        notes[:] = [note for note in notes if not isinstance(note, Suspected)]
    notes += notes_on(revisions)
    if len(guesses) > 1:
        shares = ", ".join(f"{n:,} as {bits} bits" for bits, n in sorted(guesses.items()))
        notes.append(
            f"By their brightest pixels, 16-bit files were read in different ways ({shares}). "
            "If they share one scale, give it as --bit_depth."
        )


def _decoded(
    root: str, pictures: Iterable[Picture], count: int, settings: DataSettings
) -> Iterator[tuple[list[Picture], list[Decoded]]]:
    under_way: collections.deque[list[Picture]] = collections.deque()

    def calls() -> Iterator[tuple[list[str | bytes], DataSettings]]:
        waiting = iter(pictures)
        size = min(max(count // 100, _CHUNK_SIZES[0]), _CHUNK_SIZES[1])
        while chunk := list(itertools.islice(waiting, size)):
            under_way.append(chunk)
            files = [picture.content or f"{root}/{picture.file}" for picture in chunk]
            yield files, settings

    with contextlib.ExitStack() as stack:
        results: Iterator[list[Decoded]] = itertools.starmap(decode_files, calls())
        if count > 2 * _CHUNK_SIZES[0]:
            environments = [{"OPENBLAS_NUM_THREADS": "1"}] * min(available_cores(), _MOST_DECODERS)
            decoders = stack.enter_context(contextlib.closing(Children("Decoder", environments)))
            results = in_order(decoders, ((decode_files, *call) for call in calls()))
        for decoded in results:
            yield under_way.popleft(), decoded
