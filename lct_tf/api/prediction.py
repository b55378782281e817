"""Classifies image files with an exported model."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tqdm import tqdm

from lct_tf import files
from lct_tf.api.model_file import ModelFile, read_model_file
from lct_tf.data import pixels
from lct_tf.data.decoding import UnreadableImageError, read_picture
from lct_tf.data.depth import Depth
from lct_tf.data.names import printable
from lct_tf.data.pictures.listing import list_folder
from lct_tf.errors import InputError
from lct_tf.files import reading
from lct_tf.options import accept
from lct_tf.report.overwriting import check_replaceable, record_written
from lct_tf.report.tables import writing_csv
from lct_tf.settings import PREDICT_OPTIONS

_log = logging.getLogger(__name__)


def predict(
    model_file: str | os.PathLike[str], images: Iterable[str | os.PathLike[str]], **options: Any
) -> list[dict[str, Any]]:
    """Labels image files, and all that lie below folders. Each option is a flag of `lct predict`.

    Each gets its `file`, `label`, `confidence`, `probabilities`, and any reasons to be `unsure`.
    """
    return list(predictions(model_file, images, **options))


def predictions(
    model_file: str | os.PathLike[str], images: Iterable[str | os.PathLike[str]], **options: Any
) -> Iterator[dict[str, Any]]:
    """Yields the results of `predict` one at a time. Any CSV file is finished after the last."""
    given = accept(options, PREDICT_OPTIONS)
    if table := given.get("csv") and files.destination(given["csv"], ".csv"):
        check_replaceable(table, "--csv")
    opened = read_model_file(files.user_path(model_file))
    paths = _files_of([images] if isinstance(images, str | os.PathLike) else images)
    depths = [given["bit_depth"]] if "bit_depth" in given else opened.preparation.bit_depths
    skipped: dict[str, InputError] = {}
    answers = _answers(opened, paths, depths, skipped)
    if not table:
        yield from answers
        return
    names = opened.class_names
    headings = ["file", "label", "confidence", "unsure", *(f"p({name})" for name in names)]
    with writing_csv(table, headings) as write:
        for each in answers:
            first = *map(each.get, headings[:3]), ", ".join(each["unsure"])
            write([*first, *each["probabilities"].values()])
            yield each
        for file in skipped:
            write([file, "", "", "unreadable", *[""] * len(names)])
        check_replaceable(table, "--csv")  # It may have been edited in the meantime.
    record_written(table)


def _answers(
    opened: ModelFile, paths: list[str], depths: Sequence[int], skipped: dict[str, InputError]
) -> Iterator[dict[str, Any]]:
    from lct_tf.export.interpreter import reasons_of

    _, model, class_names, preparation = opened
    for file in tqdm(paths, unit=" images", disable=None, leave=False, delay=1):
        try:
            picture = read_picture(file, Depth(*depths)).image
        except InputError as error:
            skipped[file] = InputError(str(error))  # The traceback would keep the file's content.
            continue
        image = pixels.fit_image(picture, model.image_size, preparation.max_crop)
        [probabilities], [chosen], [unsure] = model.answers(image[None])
        yield {
            "file": file,
            "label": class_names[chosen],
            "confidence": float(probabilities[chosen]),
            "unsure": reasons_of(unsure),
            "probabilities": dict(zip(class_names, probabilities.tolist(), strict=True)),
        }
    if skipped and skipped.keys() == set(paths):
        raise next(iter(skipped.values()))
    for problem in skipped.values():
        _log.warning("%s It is skipped.", printable(str(problem)))


def _files_of(images: Iterable[str | os.PathLike[str]]) -> list[str]:
    found = []
    for path in (os.fspath(each) for each in images):
        if not os.path.lexists(path):  # A typo is an error; a damaged file is only skipped.
            raise UnreadableImageError(path, "there is no such file")
        with reading(path):
            below = list(list_folder(path).files()) if os.path.isdir(path) else None
        if below == []:
            raise InputError(f"{path} holds no images.")
        found += [os.path.join(path, file) for file in below] if below else [path]
    return found
