"""Writes TFLite metadata, which describes inputs and outputs to MediaPipe and Android Studio.

The libraries that write it cannot be installed beside TFF, so the tables are built here. Each
number is a field's slot in metadata_schema.fbs.
"""

from collections.abc import Sequence

import flatbuffers

from lct_tf.export.interpreter import DECISION, PROBABILITIES, UNSURE
from lct_tf.export.labels import LABELS_FILE, REASONS_FILE

NAME = "TFLITE_METADATA"

_FEATURES, _IMAGE, _RGB, _AXIS_LABELS = 1, 2, 1, 2

# A value is a text, a one-byte enumeration, a table, or a list of tables.
_Table = dict[int, "str | int | _Table | list[_Table]"]


_OUTPUTS = {
    PROBABILITIES: ("The probability of each class.", LABELS_FILE),
    DECISION: ("The highest is the answer at the chosen operating point.", LABELS_FILE),
    UNSURE: ("If either is above 0.5, the model is unsure of its answer.", REASONS_FILE),
}


def of_classifier(title: str, description: str, outputs: Sequence[str]) -> bytes:
    image: _Table = {
        0: "image",
        1: "RGB pixels of 0 to 255: upright, and cropped or squashed as input.json says.",
        3: {0: _IMAGE, 1: {0: _RGB}},
    }
    described: list[_Table] = [
        {0: name, 1: meaning, 3: {0: _FEATURES, 1: {}}, 6: [{0: labels, 2: _AXIS_LABELS}]}
        for name, (meaning, labels) in _OUTPUTS.items()
        if name in outputs
    ]
    builder = flatbuffers.Builder(0)
    root = _write(builder, {0: title, 1: description, 3: [{2: [image], 3: described}], 7: "1.0.0"})
    builder.Finish(root, b"M001")
    return bytes(builder.Output())


def _write(builder: flatbuffers.Builder, value: "str | _Table | list[_Table]") -> int:
    if isinstance(value, str):
        return builder.CreateString(value, errors="replace")
    if isinstance(value, list):
        tables = [_write(builder, table) for table in value]
        builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()
    # What a table refers to must be written before it.
    offsets = {slot: _write(builder, v) for slot, v in value.items() if not isinstance(v, int)}
    builder.StartObject(max(value, default=-1) + 1)
    for slot, field in value.items():
        if slot in offsets:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
        else:
            builder.PrependInt8Slot(slot, field, 0)
    return builder.EndObject()
