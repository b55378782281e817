"""Converts payloads to and from the content of Flower's messages."""

import json

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict

from lct_tf.backends.sites.messages import Payload, refusal

_HEAD, _ARRAYS = "letter", "arrays"


def packed(payload: Payload) -> RecordDict:
    head = ConfigRecord({"kind": payload.kind, "terms": json.dumps(payload.terms)})
    arrays = {name: Array(np.asarray(each)) for name, each in payload.arrays.items()}
    return RecordDict({_HEAD: head, _ARRAYS: ArrayRecord(arrays)})


def holds_payload(content: RecordDict) -> bool:
    return _HEAD in content


def unpacked(content: RecordDict) -> Payload:
    """Decodes a message's content. Anything malformed counts as a refusal."""
    try:
        head, arrays = content.config_records[_HEAD], content.array_records[_ARRAYS]
        terms = dict(json.loads(str(head["terms"])))
        decoded = {name: np.asarray(each.numpy()) for name, each in arrays.items()}
        return Payload(str(head["kind"]), terms, decoded)
    except Exception:  # The other end decides these bytes, and so the kind of error.
        return refusal("failed")
