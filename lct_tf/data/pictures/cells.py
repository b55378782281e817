"""What the text of a cell or a file's name says about a label, a patient or a split."""

import ast
import contextlib
import functools
import json
import os
import re
from collections.abc import Iterator
from typing import Any

from lct_tf.data.names import folded, plain, tidy
from lct_tf.data.source import Split, split_named
from lct_tf.errors import InputError

MARKS = {"1": True, "true": True, "0": False, "false": False, "": False}
NONE = "none"  # As the value of a flag, it turns a column or the sheets off.
BY_FILE = "files"  # As --client_column, it makes a client of each sheet or npz file.
CLIENT = re.compile(
    "(?i)(?<![a-z])(client|site|user|hospital|clinic|cent(er|re)|device|node|party|writer|silo)"
)

_MISSING = re.compile(r"n/?a|nan|null|\?|#.*[!?]|#n/a")  # Excel's errors among them.
_NO_PATIENT = ("unknown", "none", "anonymous", "-")
_OTHER_SPLIT_NAMES = {
    **dict.fromkeys(["trainval", "trainvallist"], Split.TRAIN),
    "publictest": Split.VALIDATION,
    **dict.fromkeys(["privatetest", "holdout", "heldout"], Split.TEST),
    **dict.fromkeys(["trainlist", "trainimages"], Split.TRAIN),
    **dict.fromkeys(["testlist", "testimages"], Split.TEST),
}
_YES_OR_NO = MARKS | {"yes": True, "no": False}
_FLAG_HEADING = re.compile(r"(?:is|in|for)?(train|test|val)(?:ing|id|idation)?(?:set|image|img)?")
_BARE_LIST = re.compile(r"""\[[^][{'"]*\]""")
_STRUCTURED = re.compile(
    rf"""\{{.*|\[\s*["'{{\[].*|\((["'].*|\d+,[\d\s,]*)\)|{_BARE_LIST.pattern}"""
)
_LABEL_KEY = re.compile("(?i).*(label|choice|class|categor|name|tag|taxonomy).*")


def known(cell: str) -> str:
    return "" if _MISSING.fullmatch(cell.lower()) else cell


def patient_in(cell: str) -> str:
    return "" if folded(cell) in _NO_PATIENT else known(cell)


def label_in(cell: str) -> str:
    """Takes the class out of a list or an object. Several are joined, and later refused."""
    if not _STRUCTURED.fullmatch(cell):
        return known(cell)
    with_commas = re.sub(r"""(?<=['"])\s+(?=['"])""", ",", cell)  # NumPy leaves them out.
    for parse in json.loads, ast.literal_eval:  # pandas writes Python's form.
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return "|".join(dict.fromkeys(map(tidy, _names_in(parse(with_commas)))))
    if _BARE_LIST.fullmatch(cell):
        return known("|".join(map(tidy, re.split(r",|(?<=[\d.]) +(?=\d)", cell[1:-1]))))
    raise InputError(f"The label {cell[:60]!r} is a list or an object that cannot be read.")


def _names_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if value and all(isinstance(each, int) and each in (0, 1) for each in value.values()):
            keyed = [key for key in value if _LABEL_KEY.fullmatch(str(key))]
            value = [value[key] for key in keyed] or [key for key in value if value[key]]
        else:
            keyed = [each for key, each in value.items() if _LABEL_KEY.fullmatch(str(key))]
            value = (
                [each for each in keyed if not isinstance(each, int | float)]
                or keyed
                or [*value.values()]
            )
    if isinstance(value, list | tuple | set):
        yield from (name for each in value for name in _names_in(each))
    elif value is not None:
        yield str(value)


@functools.lru_cache(maxsize=1024)
def split_of(cell: str, heading: str = "") -> str:
    """Returns the split that a cell names, or that it marks under a heading such as `is_train`."""
    flag = _FLAG_HEADING.fullmatch(plain(heading))
    if flag and cell and cell.lower() in _YES_OR_NO:
        otherwise = "test" if flag[1] == "train" else "train"
        return split_of(flag[1]) if _YES_OR_NO[cell.lower()] else otherwise
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", cell)  # As in trainLabels.
    splits = (
        _OTHER_SPLIT_NAMES.get(plain(cell).rstrip("0123456789")),
        *map(split_named, (cell, spaced)),
    )
    return next((split.name.lower() for split in splits if split is not None), "")


def family_of(file: str) -> str:
    """Returns what train1.txt and test1.txt have in common, and train2.txt has not."""
    return re.sub("(?i)train(ing)?|val(id(ation)?)?|test(ing)?", "", file)


def without_split(name: str) -> str:
    """Returns `north` for `north_train` and for `test/north`."""
    return "".join(n for n in re.split("([-_./ ])", name) if not split_of(n)).strip("-_./ ")


def split_of_file(file: str) -> str:
    """Returns the split that a sheet's or shard's name gives, or else the nearest folder's."""
    return next(filter(None, map(split_of, reversed(os.path.splitext(file)[0].split("/")))), "")
