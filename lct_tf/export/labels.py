"""Stores class names, the rule and the input's preparation in a zip at a model file's end."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lct_tf.export.interpreter import REASONS
from lct_tf.runs.config import RunConfig
from lct_tf.settings.data import USUAL_BIT_DEPTHS

LABELS_FILE, REASONS_FILE, _RULE_FILE = "labels.txt", "unsure.txt", "rule.json"
_INPUT_FILE = "input.json"


class Preparation(NamedTuple):
    """How a picture becomes a model's input. The defaults are for a file that does not say."""

    max_crop: float = 1
    bit_depths: Sequence[int] = USUAL_BIT_DEPTHS

    @classmethod
    def of(cls, config: RunConfig) -> "Preparation":
        data = config.settings.data
        return cls(data.max_crop, config.bit_depths or data.bit_depths)


def with_labels(
    model: bytes,
    class_names: Sequence[str],
    rule: Mapping[str, Any] | None = None,
    preparation: Preparation | None = None,
) -> bytes:
    buffer = io.BytesIO(model)
    texts = {REASONS_FILE: _lines(REASONS), _RULE_FILE: json.dumps(rule)} if rule else {}
    texts |= {_INPUT_FILE: json.dumps(preparation._asdict())} if preparation else {}
    with zipfile.ZipFile(buffer, "a") as archive:
        for name, text in (texts | {LABELS_FILE: _lines(class_names)}).items():
            archive.writestr(zipfile.ZipInfo(name), text)  # Undated, so that exports repeat.
    return buffer.getvalue()


def _lines(names: Sequence[str]) -> str:
    return "".join(" ".join(name.splitlines()) + "\n" for name in names)


def read_rule(model: bytes) -> dict[str, Any] | None:
    return _read_json(model, _RULE_FILE)


def read_preparation(model: bytes) -> Preparation | None:
    stored = _read_json(model, _INPUT_FILE)
    return Preparation(stored["max_crop"], tuple(stored["bit_depths"])) if stored else None


def _read_json(model: bytes, name: str) -> dict[str, Any] | None:
    with zipfile.ZipFile(io.BytesIO(model)) as archive:
        return json.loads(archive.read(name)) if name in archive.namelist() else None


def read_labels(model: bytes) -> list[str] | None:
    try:
        with zipfile.ZipFile(io.BytesIO(model)) as archive:
            return archive.read(LABELS_FILE).decode().splitlines()
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError):
        return None
