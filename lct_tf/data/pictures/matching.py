"""Finding the file that a spreadsheet's cell means, by name and never by position."""

import collections
import copy
import re
import urllib.parse
from collections.abc import Callable, Collection, Mapping

from lct_tf.data.names import folded, printable, tidy
from lct_tf.data.pictures.listing import without_extension
from lct_tf.data.source import split_named

_FEW = 4
_NUMBERED_FOLDER = re.compile(r"\d[^/]*(?=/)")
_NUMBERED_PREFIX = re.compile(r".*?\d+(?=[-_ ])")
_VIDEO = re.compile(r"\.(avi|mp4|mov|mkv|webm)$")  # A list may name a folder of frames so.
_UPLOAD = re.compile(r"(?:^|/)upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)$")  # Label Studio renames so.


class FileIndex:
    """Forgives a missing or changed extension, case, lost leading zeros and other path prefixes."""

    def __init__(self, files: Collection[str], home: str = "") -> None:
        """The sheet lies in the folder `home`, from where it may name the files."""
        self._exact = {f if f.isprintable() else printable(f): f for f in files}
        self.folders: dict[str, list[str]] = {}  # With their files, if it is an index of folders.
        self._home, self._is_loose = home, False
        files = [file.removeprefix(home) for file in files] if home else files
        self._by_key: dict[str, list[str]] = collections.defaultdict(list)
        for file in files:
            self._by_key[_key(file.rpartition("/")[2])].append(file)
        self._by_folders: dict[str, dict[object, list[str]]] = {}
        # Folders that a name alone cannot tell apart, as where each site counts from 1.png.
        self._telling = {
            _place(folder)
            for alike in self._by_key.values()
            if len(alike) > 1
            for file in alike
            for folder in file.split("/")[:-1]
        }

    def __len__(self) -> int:
        return len(self._exact)

    def by_name(self) -> "FileIndex":
        """Overlooks the cells' folders, for a sheet that was written on another machine."""
        (index := copy.copy(self))._is_loose = True
        return index

    def of_folders(self) -> "FileIndex | None":
        """Indexes the numbered folders instead, for a sheet with a row for each patient."""
        return self._grouped(lambda f: [f[: n.end()] for n in _NUMBERED_FOLDER.finditer(f)])

    def of_ids(self, ids: Mapping[str, str]) -> "FileIndex | None":
        """Indexes the ids that another sheet gives the files, or else those that their names do."""
        if ids:
            return self._grouped(lambda file: [ids[file]] if ids.get(file) else [])
        return self._grouped(lambda file: _NUMBERED_PREFIX.findall(_parts(file)[-1])[:1])

    def _grouped(self, groups_of: Callable[[str], list[str]]) -> "FileIndex | None":
        members = collections.defaultdict(list)
        for file in self._exact.values():
            for group in groups_of(file):
                members[group].append(file)
        (index := FileIndex(members)).folders = members
        return index if len(members) > _FEW else None

    def files_of(self, found: str) -> list[str]:
        return self.folders.get(found, [found])

    def find(self, cell: str, hints: Collection[str] = ()) -> list[str]:
        """Returns the files that fit best. `hints`, the row's other cells, may name folders."""
        if file := self._exact.get(self._home + cell):
            return [file]
        return [self._home + file for file in self._find(self.path_in(cell), hints)]

    def path_in(self, cell: str) -> str:
        """Returns the cell, or the path in it if it is a URL that names no file as it stands."""
        if not ("/" in cell or "%" in cell) or cell in self._exact:
            return cell
        path = _path_of_url(cell)
        return cell if path == cell or self._find(cell, ()) else path

    def _find(self, cell: str, hints: Collection[str]) -> list[str]:
        *folders, name = _parts(cell)
        if self._is_loose:  # Even so, test/1.png is not train/1.png.
            files, own = self._by_key.get(_key(name), []), split_named("/".join(folders))
            return [
                f for f in files if own is None or split_named(f.rpartition("/")[0]) in (own, None)
            ]
        wanted = [folded(folder) for folder in folders]
        required = set() if folders else self._telling & set(map(_place, hints))
        files = [
            file
            for file in self._candidates(_key(name), wanted, required)
            if _ends_alike(wanted, _folders(file)) and required <= set(map(_place, _folders(file)))
        ]
        preferences: list[Callable[[str], int]] = [
            lambda file: bool(wanted) and _folders(file) == wanted,
            lambda file: min(len(_folders(file)), len(wanted)),
            lambda file: closeness(name, file),
        ]
        for preference in preferences:
            if len(files) > 1:
                best = max(map(preference, files))
                files = [file for file in files if preference(file) == best]
        return files

    def _candidates(self, key: str, wanted: list[str], required: set[object]) -> list[str]:
        """Narrows the search where very many files share a name, as in CheXpert."""
        files = self._by_key.get(key, [])
        if len(files) <= _FEW or not (wanted or required):
            return files
        if key not in self._by_folders:
            self._by_folders[key] = _by_folders(files)
        lookup = self._by_folders[key]
        if required:
            return min((lookup.get(place, []) for place in required), key=len)
        # The file's path ends as the cell does, or the cell ends with the file's whole path.
        keys = [tuple(wanted), *(("/", *wanted[start:]) for start in range(1, len(wanted) + 1))]
        return [file for each in keys for file in lookup.get(each, [])]


def closeness(cell: str, file: str) -> int:
    """From 2 for the very name down to 0 for one that needed forgiving."""
    name, actual = _parts(cell)[-1], tidy(file.rpartition("/")[2])
    names = actual, without_extension(actual)
    return (name in names) + (folded(name) in map(folded, names))


def _by_folders(files: list[str]) -> dict[object, list[str]]:
    """Lists files under each of their folders, and under each ending of their path from `/`."""
    lookup = collections.defaultdict(list)
    for file in files:
        path = ("/", *_folders(file))
        for key in {*map(_place, path[1:]), *(path[start:] for start in range(len(path)))}:
            lookup[key].append(file)
    return lookup


def _path_of_url(url: str) -> str:
    path, _, query = url.partition("?")
    if path.endswith("/local-files/"):  # Label Studio again.
        path = query.removeprefix("d=")
    path = urllib.parse.unquote(path)
    return upload[1] if (upload := _UPLOAD.search(path)) else path


def _parts(path: str) -> list[str]:
    parts = path.replace("\\", "/").split("/")
    return [part for part in parts if part not in ("", ".", "..")] or [""]


def _folders(file: str) -> list[str]:
    return [folded(folder) for folder in file.split("/")[:-1]]


def _place(name: str) -> object:
    split = split_named(name)
    return folded(name) if split is None else split


def _key(name: str) -> str:
    stem = _VIDEO.sub("", folded(without_extension(name)))
    return (stem.lstrip("0") or "0") if stem.isdigit() else stem


def _ends_alike(one: list[str], other: list[str]) -> bool:
    return all(a == b for a, b in zip(one[::-1], other[::-1], strict=False))
