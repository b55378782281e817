"""Reads a checkpoint's files from a folder or from Hugging Face. Nothing is unpickled."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf import files
from lct_tf.errors import InputError
from lct_tf.trees import Arrays

_WEIGHTS = "model.safetensors"
_HUB_NAME = re.compile(r"\w[\w.-]*/[A-Za-z][\w.-]*")
_LARGEST_CONFIG = 2**24
_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def is_named(name: str) -> bool:
    return os.path.isdir(files.user_path(name)) or _is_on_hub(name)


def _is_on_hub(name: str) -> bool:
    """Tells whether a name is on the Hub. One that starts with a local folder is a typo."""
    return bool(_HUB_NAME.fullmatch(name)) and not os.path.isdir(name.partition("/")[0])


def read_json(source: str, name: str) -> dict[str, Any]:
    path = _file(source, name)
    try:
        with path.open("rb") as file:
            return dict(json.loads(file.read(_LARGEST_CONFIG)))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"Cannot read {path}: it is not a model's settings in JSON.") from error


def read_tensors(source: str) -> Arrays:
    """Reads the weights as float32, and skips integer tensors, which are counters and indexes."""
    import safetensors

    path = _file(source, _WEIGHTS)
    try:
        content = path.read_bytes()
        stored = safetensors.deserialize(content)
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"Cannot read {path}: it is damaged or cut short.") from error
    if _is_on_hub(source):
        _check_download(path, content)
    tensors = {}
    for name, each in stored:
        if each["dtype"] in _TYPES:
            values = np.frombuffer(each["data"], _TYPES[each["dtype"]]).reshape(each["shape"])
            if each["dtype"] == "BF16":  # The upper half of a float32.
                values = (values.astype(np.uint32) << 16).view(np.float32)
            tensors[name] = values.astype(np.float32, copy=False)
    return tensors


def _check_download(path: Path, content: bytes) -> None:
    """Verifies a download against the SHA-256 that names it in Hugging Face's cache."""
    blob = path.parent / path.readlink() if path.is_symlink() else path
    if re.fullmatch("[0-9a-f]{64}", blob.name) and hashlib.sha256(content).hexdigest() != blob.name:
        raise InputError(
            f"Cannot read {blob.resolve()}: its SHA-256 is not the published one. "
            "Delete it to download it again."
        )


def _file(source: str, name: str) -> Path:
    if not _is_on_hub(source):
        folder = files.user_path(source)
        if not (folder / name).is_file():
            pickles = name == _WEIGHTS and any(map(list, map(folder.glob, ("*.bin", "*.pth"))))
            raise InputError(f"{folder} has no {name}." + " Pickled weights are unsafe." * pickles)
        return folder / name
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(source, name))
    except Exception as error:  # Its errors are of whichever HTTP library it has now.
        raise InputError(
            f"{source} is no folder, and Hugging Face did not give its {name} "
            f"({type(error).__name__}). Check the name, or download it into a folder."
        ) from error
