"""Decides which of two classes is the positive one."""

import re
from collections.abc import Sequence

from lct_tf.data.names import folded
from lct_tf.errors import InputError

_WELL = re.compile("normal|healthy|benign|neg(ative)?|control|ok|clear|good|absent|false")
_NEGATION = re.compile("no|none|not.*|non.*|un.+")


def positive_position(class_names: Sequence[str], chosen: str | None) -> int | None:
    """Returns the positive class: by default the second of two, unless its name means healthy."""
    if len(class_names) != 2:
        if chosen:
            raise InputError(
                f"--positive_class is for two classes, and there are {len(class_names)}."
            )
        return None
    names = [folded(name) for name in class_names]
    if chosen is None:
        return 0 if _wellness(class_names[1]) > _wellness(class_names[0]) else 1
    if folded(chosen) not in names:
        raise InputError(f"--positive_class must be one of {list(class_names)}, not {chosen!r}.")
    return class_names.index(chosen) if chosen in class_names else names.index(folded(chosen))


def _wellness(name: str) -> int:
    """Rates a name: 2 for `normal`, 1 for `no tumour`, -1 for `not healthy`, and else 0."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    is_negated = any(map(_NEGATION.fullmatch, words))
    if any(map(_WELL.fullmatch, words)):
        return -1 if is_negated else 2
    return int(is_negated)
