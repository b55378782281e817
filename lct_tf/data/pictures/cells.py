"""What the text of a cell says about a label, a patient or a split."""

import functools
import os
import re

from lct_tf.data.names import folded
from lct_tf.data.pictures.header import MARKS, plain
from lct_tf.data.source import Split, split_named
from lct_tf.errors import InputError

_MISSING = re.compile(r"n/?a|nan|null|\?|#.*[!?]|#n/a")  # Excel's errors among them.
_NO_PATIENT = ("unknown", "none", "anonymous", "-")
_OTHER_SPLIT_NAMES = {
    **dict.fromkeys(["trainval", "trainvallist"], Split.TRAIN),
    "publictest": Split.VALIDATION,
    **dict.fromkeys(["privatetest", "holdout", "heldout"], Split.TEST),
}
_YES_OR_NO = MARKS | {"yes": True, "no": False}
_FLAG_HEADING = re.compile(r"(?:is|in|for)?(train|test|val)(?:ing|id|idation)?(?:set|image|img)?")


def known(cell: str) -> str:
    return "" if _MISSING.fullmatch(cell.lower()) else cell


def patient_in(cell: str) -> str:
    return "" if folded(cell) in _NO_PATIENT else known(cell)


@functools.lru_cache(maxsize=1024)
def split_of(cell: str, heading: str) -> Split | None:
    """The split that a cell names, or that it marks under a heading such as `is_train`."""
    flag = _FLAG_HEADING.fullmatch(plain(heading))
    if flag and cell and cell.lower() in _YES_OR_NO:
        otherwise = Split.TEST if flag[1] == "train" else Split.TRAIN
        return split_named(flag[1]) if _YES_OR_NO[cell.lower()] else otherwise
    if (split := _OTHER_SPLIT_NAMES.get(plain(cell), split_named(cell))) is not None:
        return split
    return split_named(re.sub("(?<=[a-z])(?=[A-Z])", " ", cell))  # As in trainLabels.


def split_of_file(file: str) -> Split | None:
    """The split that a sheet's or shard's name gives, or else the nearest folder's."""
    splits = (split_of(part, "") for part in reversed(os.path.splitext(file)[0].split("/")))
    return next((split for split in splits if split is not None), None)


def split_in(cell: str, heading: str, where: str) -> str:
    """The split's usual name, or nothing for a blank. Any other text is refused."""
    split = split_of(cell, heading)
    if split is None and known(cell):
        raise InputError(
            f"{where}: the split {cell!r} is not train, validation or test. "
            "Give --split_column=none if this column is about something else."
        )
    return "" if split is None else split.name.lower()
