"""Opens an exported file, after checking that it is intact and was made by lct-tf."""

import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lct_tf.errors import InputError
from lct_tf.export import checksum
from lct_tf.export.labels import Preparation, read_labels, read_preparation
from lct_tf.files import reading
from lct_tf.runs.folder import RunFolder

if TYPE_CHECKING:
    from lct_tf.export.interpreter import PhoneModel


class ModelFile(NamedTuple):
    content: bytes
    model: "PhoneModel"
    class_names: list[str]
    preparation: Preparation


def read_model_file(path: Path) -> ModelFile:
    from lct_tf.export.interpreter import PhoneModel

    with reading(path):
        content = path.read_bytes()
    _check_whole(path, content)  # First, since LiteRT can abort on a damaged file.
    try:
        model = PhoneModel(content)
        if model.takes_plain_pixels:  # Some damage shows only when the model runs.
            model.probabilities(np.zeros((1, *model.image_size, 3), np.uint8))
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is not a TFLite image classifier.") from error
    class_names = read_labels(content)
    if not class_names or len(class_names) != model.classes or not model.takes_plain_pixels:
        raise InputError(f"{path} was not exported by lct-tf: it lacks our labels or our input.")
    with reading(path):
        preparation = read_preparation(content) or _older_preparation(path)
    return ModelFile(content, model, class_names, preparation)


def _older_preparation(path: Path) -> Preparation:
    """Infers the preprocessing of an older file: cropping, at its run's bit depths."""
    folder = RunFolder(path.parent)
    if folder.exported_file(path.stem.removeprefix("model_")) == path and folder.holds_run():
        return Preparation(bit_depths=folder.config().settings.data.bit_depths)
    return Preparation()


def _check_whole(path: Path, content: bytes) -> None:
    """Verifies the file's checksum or, for an older file, the one in its golden answers."""
    golden = path.with_suffix(".golden.json")
    if checksum.has_checksum(content):
        if not checksum.matches_checksum(content):
            raise InputError(f"{path} is damaged: it fails its checksum. Copy or export it again.")
    elif golden.exists():
        with reading(golden):
            stored = json.loads(golden.read_bytes())
        digest = hashlib.sha256(content).hexdigest()
        if not isinstance(stored, dict) or stored.get("model_sha256") != digest:
            raise InputError(
                f"{path} is damaged, or is not the model that {golden.name} was made for. "
                "Copy or export both again."
            )
