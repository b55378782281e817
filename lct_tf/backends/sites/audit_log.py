"""Writes `sent.log`, which describes each message that a site sends, before it is sent."""

import datetime
import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from flwr.app import RecordDict
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS
from flwr.common.serde import recorddict_to_proto

from lct_tf import files
from lct_tf.backends.sites.messages import REASONS, REFUSAL, TASKS
from lct_tf.backends.sites.packing import holds_payload, unpacked

_MOST_SHOWN = 100  # An array with more numbers than this is only counted.


def note_sent(path: Path, content: RecordDict) -> None:
    raw = recorddict_to_proto(content).SerializeToString()
    now = datetime.datetime.now().astimezone().isoformat(" ", "seconds")
    head = f"{now}  {len(raw):,} bytes, SHA-256 {hashlib.sha256(raw).hexdigest()[:16]}"
    with files.writing(path), files.opened(path, "ab") as file:
        file.write("\n    ".join([head, *_lines(content)]).encode() + b"\n")


def _lines(content: RecordDict) -> Iterator[str]:
    if RECORD_KEY_CONFIGS in content:
        yield f"secure sum: {', '.join(content[RECORD_KEY_CONFIGS])}"
    if not holds_payload(content):
        return
    payload = unpacked(content)
    if payload.kind == REFUSAL:
        yield f"refusal: this site {REASONS[payload.terms['reason']]}"
        return
    yield f"{payload.kind}: {TASKS[payload.kind].discloses}"
    groups: dict[str, list[np.ndarray]] = {}
    for name, array in sorted(payload.arrays.items()):
        group = "/".join(part for part in name.split("/")[:2] if not part.isdigit())
        groups.setdefault(group or "layers", []).append(array)
    for name, arrays in groups.items():
        if len(arrays) == 1 and arrays[0].size <= _MOST_SHOWN:
            yield f"{name} = {arrays[0].tolist()}"
        else:
            yield f"{name}: {sum(each.size for each in arrays):,} numbers"
