"""Recognising a column of splits by what it holds."""

from collections.abc import Mapping

from lct_tf.data.pictures.cells import known, split_of
from lct_tf.data.pictures.listing import Picture
from lct_tf.data.source import Revised, Split


def with_splits(
    pictures: list[Picture], columns: Mapping[str, list[str]], notes: list[str]
) -> tuple[list[Picture], str]:
    """Takes splits from the one column that names them, and returns its heading too."""
    meanings = {}
    for heading, cells in columns.items():
        values = set(cells)
        if len(values) <= 20:
            splits = {cell: split_of(cell, heading) for cell in values if known(cell)}
            if len(set(splits.values()) - {None}) > 1:
                meanings[heading] = splits
    for heading, splits in meanings.items():
        odd = sorted(cell for cell, split in splits.items() if split is None)
        # A yes or no under `valid` or `test` may be about something else altogether.
        is_plain = all(split_of(cell, "") is not None for cell in splits)
        is_flag = not odd and heading.lower().startswith("is") and "valid" not in heading.lower()
        if len(meanings) == 1 and (is_plain or is_flag):
            given = [splits.get(cell) for cell in columns[heading]]
            pairs = list(zip(pictures, given, strict=True))
            if all(new is None or p.split in (new, Split.UNASSIGNED) for p, new in pairs):
                note = f"The column {heading!r} gives the splits. --split_column=none ignores it."
                notes.append(Revised(note))
                return [p if new is None else p._replace(split=new) for p, new in pairs], heading
        condition = f", once {odd[0]!r} is train, val, test or blank" if odd else ""
        notes.append(
            f"The column {heading!r} seems to name splits, and is not used. "
            f"--split_column={heading!r} would use it{condition}."
        )
    return pictures, ""
