"""A zip archive, which is unpacked for as long as it takes to read it as a folder."""

import contextlib
import dataclasses
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from lct_tf import files
from lct_tf.data import limits
from lct_tf.data.pictures import text
from lct_tf.data.pictures.discovery import given_paths
from lct_tf.data.pictures.listing import CLUTTER, list_folder
from lct_tf.data.source import Batch, Contents, Source, version_of
from lct_tf.errors import InputError, Question
from lct_tf.files import reading
from lct_tf.settings import DataSettings

_ENCRYPTED, _UTF_8_NAME = 0x1, 0x800  # Among a member's flags.


def source(
    path: Path, settings: DataSettings, source_of: Callable[[DataSettings], Source]
) -> Source:
    def read() -> Contents:
        notes: list[str] = []
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(_scratch_folder(path))
            _unpack(path, folder, settings.encoding, notes)
            sheets = [
                _sheet(each, folder, path) for each in given_paths(settings.labels, str(folder))
            ]
            labels = ",".join(sheets) or settings.labels
            inner = dataclasses.replace(settings, dataset=str(_top(folder)), labels=labels)
            contents = source_of(inner).read()
            contents.notes[:0] = notes
            cleanup = stack.pop_all()

        def batches() -> Iterator[Batch]:
            with cleanup:
                yield from contents.batches

        return dataclasses.replace(contents, batches=batches())

    return Source(path.stem, version_of([path, *given_paths(settings.labels, "")]), read)


@contextlib.contextmanager
def _scratch_folder(archive: Path) -> Iterator[Path]:
    """Lends a folder in the cache. Messages about its files name the archive instead."""
    home = files.cache_folder("unpacked")
    with files.writing(home):
        scratch = tempfile.TemporaryDirectory(dir=home)
    with scratch:
        folder = Path(scratch.name, archive.name).absolute()
        try:
            folder.mkdir(0o700)
            yield folder
        except InputError as error:
            cause = getattr(error, "cause", str(error)).replace(str(folder), str(archive))
            raise Question(cause, getattr(error, "readings", ())) from error


def _unpack(path: Path, folder: Path, encoding: str | None, notes: list[str]) -> None:
    with reading(path), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        _check(path, members, shutil.disk_usage(folder).free)
        for member, name in zip(members, _names(members, encoding, notes), strict=True):
            parts = [part for part in name.replace("\\", "/").split("/") if part != "."]
            if ".." in parts or not parts or not parts[0]:
                raise InputError(f"{path} holds {name!r}, which lies outside the archive.")
            if not parts[-1] or any(part in CLUTTER for part in parts):
                continue
            target = folder.joinpath(*parts)
            if target.exists():
                raise InputError(f"{path} holds two files called {name!r}.")
            files.private_folder(target.parent)
            try:
                with archive.open(member) as packed, files.opened(target, "wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            except NotImplementedError as error:
                raise InputError(f"Cannot read {path}: {error}. Unpack it first.") from None


def _check(path: Path, members: list[zipfile.ZipInfo], free_bytes: int) -> None:
    size = sum(member.file_size for member in members)
    limits.EXAMPLES.check(len(members), path)
    limits.ARCHIVE_BYTES.check(size, path)
    if size > limits.IN_MEMORY_BYTES.most:
        limits.ARCHIVE_RATIO.check(size // path.stat().st_size, path)
    if size > free_bytes:
        raise InputError(
            f"{path} unpacks to {size:,} bytes; the cache has room for {free_bytes:,}."
        )
    if any(member.flag_bits & _ENCRYPTED for member in members):
        raise InputError(f"{path} is locked with a password. Unpack it, and give its folder.")


def _names(members: list[zipfile.ZipInfo], encoding: str | None, notes: list[str]) -> list[str]:
    """Many programs do not say how they encoded the names, and zipfile then assumes cp437."""
    raw = {m: m.filename.encode("cp437") for m in members if not m.flag_bits & _UTF_8_NAME}
    taken = text.detect(b"\n".join(raw.values()).replace(b"/", b"\n"))
    if taken != "utf-8":
        taken = text.checked(encoding or taken)
        notes.append(f"The archive's names are read as {taken}. If wrong, give --encoding.")
    return [raw[m].decode(taken, "replace") if m in raw else m.filename for m in members]


def _sheet(labels: str, folder: Path, archive: Path) -> str:
    if os.path.isabs(labels):
        return labels
    inside = (file for file in folder.rglob("*") if file.as_posix().endswith(f"/{labels}"))
    found = [folder / labels] if (folder / labels).is_file() else list(inside)
    if len(found) != 1:
        how_many = "several such files" if found else "no such file"
        raise InputError(f"--labels={labels}: {archive} holds {how_many}.")
    return str(found[0])


def _top(folder: Path) -> Path:
    """Steps into an archive's own folder, unless that may be a class of images."""
    inside = [path for path in folder.iterdir() if not path.name.startswith(".")]
    if len(inside) == 1 and inside[0].is_dir() and not list_folder(str(folder)).images:
        return _top(inside[0])
    return folder
