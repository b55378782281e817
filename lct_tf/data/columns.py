"""Labels, clients and patients, gathered over all splits and numbered once."""

import collections
import itertools
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from lct_tf.data import limits
from lct_tf.data.names import canonical, folded, lookalikes, natural_order, tidy
from lct_tf.errors import InputError, Question, Reading

_LOOKALIKES_SHOWN = 5
_NO_LABEL = re.compile("|_*(no.?labels?|(un|not.?)(labell?ed|annotated)(.?(data|images))?)_*")


def no_labels(labels: Collection[Any]) -> set[Any]:
    """Picks out the labels that say that there is none. Beside 1 alone, or -2, -1 is a class."""
    texts = {label: folded(str(label)) for label in labels}
    others = {text for text in texts.values() if not _NO_LABEL.fullmatch(text)}
    if not (others <= {"-1", "1", "+1"} or "-2" in others):
        others.discard("-1")
    return {label for label in labels if texts[label] not in others}


class Column:
    """Keeps each distinct value once, and four bytes for each example."""

    def __init__(self) -> None:
        self._codes: dict[Any, int] = {}
        self._parts: list[np.ndarray] = []

    def extend(self, values: Any, count: int) -> None:
        values = values.tolist() if isinstance(values, np.ndarray | np.generic) else values
        listed = values if isinstance(values, list | tuple) else [values]
        codes = [self._codes.setdefault(value, len(self._codes)) for value in listed]
        self._parts.append(np.broadcast_to(np.array(codes, np.int32), count))

    @property
    def values(self) -> list[Any]:
        return list(self._codes)

    def counts(self) -> dict[Any, int]:
        counts = np.bincount(np.concatenate(self._parts))
        return dict(zip(self._codes, counts.tolist(), strict=True))

    def numbered(self, number_of: Callable[[Any], int]) -> np.ndarray:
        numbers = np.array([number_of(value) for value in self._codes], np.int32)
        return numbers[np.concatenate(self._parts)]


def number_names(
    column: Column,
    key: Callable[[str], str] = folded,
    *,
    notes: list[str] | None = None,
    noun: str = "site",
) -> tuple[np.ndarray, list[str], list[list[str]]]:
    """Returns positions in a list of names (-1 for a blank), that list, and each name's spellings.

    Given `notes`, it also merges `north.` with `north`, and reports what it merged or suspects.
    """
    cleaned = tidy if notes is None else canonical
    spellings: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for value, count in column.counts().items():
        spellings[key(cleaned(value))][tidy(value)] += count
    spellings.pop("", None)
    # The commonest clean spelling gives the name; of equally common ones, that in lower case.
    ranked = [
        sorted(counts, key=lambda s: (cleaned(s) == s, counts[s], s), reverse=True)
        for counts in spellings.values()
    ]
    ranked.sort(key=lambda each: natural_order(key(each[0])))
    numbers = {spelling: number for number, each in enumerate(ranked) for spelling in each}
    positions = column.numbered(lambda value: numbers.get(tidy(value), -1))
    names = [each[0].encode(errors="replace").decode() for each in ranked]
    if notes is not None:
        notes += [_merge_note(each, noun) for each in ranked if len(each) > 1]
        sizes = np.bincount(positions[positions >= 0]).tolist()
        notes += _lookalike_notes(dict(zip(names, sizes, strict=True)), noun)
    return positions, names, ranked


def _merge_note(spellings: list[str], noun: str) -> str:
    first, *others = spellings
    return f"{' and '.join(map(repr, others))} counted as the {noun} {first!r}."


def _lookalike_notes(sizes: dict[str, int], noun: str) -> list[str]:
    return [
        f"{one!r} ({sizes[one]:,} images) and {other!r} ({sizes[other]:,}) look alike, and are "
        f"kept apart. If they are one {noun}, spell them the same."
        for one, other in itertools.islice(lookalikes(sizes), _LOOKALIKES_SHOWN)
    ]


def number_classes(
    labels: Column,
    class_names: Sequence[str] | None,
    label_case: str | None,
    notes: list[str],
) -> tuple[np.ndarray, list[str]]:
    """Each label as a position in the one list of classes, and that list."""
    limits.CLASSES.check(len(class_names or labels.values), "The number of different labels")
    if class_names and len(set(class_names)) < len(class_names):
        twice, _ = collections.Counter(class_names).most_common(1)[0]
        raise InputError(f"Two classes are called {twice!r}.")
    if (count := sum(labels.counts().values())) >= 10 and len(labels.values) > 0.9 * count:
        raise InputError(
            f"Nearly every image has a label of its own, such as {labels.values[0]!r}. Labels must "
            "be classes, not ids or measurements."
        )
    are_text = {isinstance(value, str) for value in labels.values}
    if len(are_text) > 1:
        raise InputError("Some labels are numbers and others are names.")
    if are_text == {False}:
        return _from_numbers(labels, class_names)
    if class_names is None:
        return _from_names(labels, label_case, notes)
    if unknown := [name for name in labels.values if name not in class_names]:
        raise InputError(f"The label {unknown[0]!r} is not among the class names.")
    return labels.numbered(class_names.index), list(class_names)


def _from_names(
    labels: Column, label_case: str | None, notes: list[str]
) -> tuple[np.ndarray, list[str]]:
    key = tidy if label_case == "respect" else folded
    positions, names, spellings = number_names(labels, key, notes=notes, noun="class")
    for first, *others in spellings:
        other_case = [other for other in others if canonical(other) != canonical(first)]
        if other_case and len(first) == 1 and label_case is None:
            raise case_question(first, other_case[0])
    _refuse_several_labels(names)
    return positions, names


def case_question(one: str, other: str) -> Question:
    readings = {"ignore": "they are one", "respect": "they are two"}
    return Question(
        f"Are the labels {one!r} and {other!r} one class or two?",
        (Reading({"label_case": case}, said) for case, said in readings.items()),
    )


def _refuse_several_labels(names: list[str]) -> None:
    known = {folded(name) for name in names}
    for name in names:
        parts = [folded(part) in known for part in re.split("[;,]", name)]
        words = [folded(word) in known for word in re.split("[ +/&]+", name)]
        is_list = "|" in name or (name.startswith(("[", "{")) and "," in name)
        if is_list or (len(parts) > 1 and any(parts)) or (len(words) > 1 and all(words)):
            raise InputError(
                f"The label {name!r} names several classes. This is multi-label data, and the "
                "models give exactly one class an image. If it is one class, rename it."
            )


def _from_numbers(
    labels: Column, class_names: Sequence[str] | None
) -> tuple[np.ndarray, list[str]]:
    values = sorted(labels.values)
    if values[0] < 0 and values != [-1, 1]:
        raise InputError(f"Some labels are {values[0]}. Remove the examples that have no class.")
    if class_names is None:
        return labels.numbered(values.index), [str(value) for value in values]
    first = int(values[0] >= 1 and values[-1] == len(class_names))  # They may count from 1.
    if values[0] < 0 or values[-1] - first >= len(class_names):
        raise InputError(
            f"Labels run from {values[0]} to {values[-1]}, "
            f"but there are {len(class_names)} class names."
        )
    return labels.numbered(lambda value: value - first), list(class_names)
