"""Finding the file that a spreadsheet's cell means, by name and never by position."""

import collections
from collections.abc import Callable, Collection, Iterable

from lct_tf.data.names import folded, tidy
from lct_tf.data.pictures.listing import without_extension


class FileIndex:
    """Forgives a missing or changed extension, case, lost leading zeros and other path prefixes."""

    def __init__(self, files: Iterable[str]) -> None:
        self._by_key: dict[str, list[str]] = collections.defaultdict(list)
        for file in files:
            self._by_key[_key(file.rpartition("/")[2])].append(file)

    def find(self, cell: str, hints: Collection[str] = ()) -> list[str]:
        """The files that fit best. `hints` are the row's other cells, which may name folders."""
        *folders, name = _parts(cell)
        files = [
            f for f in self._by_key.get(_key(name), []) if _ends_alike(folders, _parts(f)[:-1])
        ]
        wanted = [folded(folder) for folder in folders]
        preferences: list[Callable[[list[str]], float]] = [
            lambda parts: [*map(folded, parts[:-1])] == wanted if wanted else 0,
            lambda parts: min(len(parts) - 1, len(wanted)),
            lambda parts: closeness(name, parts[-1]),
            lambda parts: sum(folded(part) in map(folded, hints) for part in parts[:-1]),
        ]
        for preference in preferences:
            if len(files) > 1:
                best = max(preference(_parts(file)) for file in files)
                files = [file for file in files if preference(_parts(file)) == best]
        return files


def closeness(cell: str, file: str) -> int:
    """From 2 for the very name down to 0 for one that needed forgiving."""
    name, actual = _parts(cell)[-1], tidy(file.rpartition("/")[2])
    names = actual, without_extension(actual)
    return (name in names) + (folded(name) in map(folded, names))


def _parts(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")] or [
        ""
    ]


def _key(name: str) -> str:
    stem = folded(without_extension(name))
    return (stem.lstrip("0") or "0") if stem.isdigit() else stem


def _ends_alike(one: list[str], other: list[str]) -> bool:
    return all(folded(a) == folded(b) for a, b in zip(one[::-1], other[::-1], strict=False))
