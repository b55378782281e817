"""The rows of a spreadsheet, however it was saved."""

import contextlib
import csv
import functools
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lct_tf.data import limits
from lct_tf.data.names import tidy
from lct_tf.data.pictures import exports
from lct_tf.data.pictures.listing import EXTENSIONS
from lct_tf.data.pictures.text import encoding_of
from lct_tf.errors import InputError
from lct_tf.files import reading


class Row(NamedTuple):
    number: int  # As an editor shows it.
    cells: list[str]  # Without the empty ones at the end.
    width: int  # With them.


Rows = Callable[[], Iterator[Row]]

SPLIT_FILE = re.compile("(?i)(split|partition)[^/]*(?<!json)$")
_EXPORT = re.compile(r"""[\s\ufeff]*(\{\s*("|\}|$)|\[\s*([\[{"\]]|$)|<[?!a-zA-Z])""")
_DELIMITERS = ",;\t|"
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_LEADING_FILE = re.compile(
    rf'^\s*([^\s"][^"]*?\.(?:{"|".join(sorted(EXTENSIONS))}))(?=\s+\S)', re.I
)
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):\1(\d+)"')
_FORCED_TEXT = re.compile(
    r'="(.*)"|\'([^\']*|[-+=@\'].*)'
)  # So that 007 is no number, and =A no formula.


class NoTableError(InputError):
    """The file has no table that names the images."""


def worksheets(
    path: Path, encoding: str | None, names_file: exports.NamesFile, notes: list[str]
) -> dict[str, list[Rows]]:
    """Returns, for each worksheet, the ways in which it might be cut into cells."""
    with reading(path):
        limits.SHEET_BYTES.check(path.stat().st_size, path)
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"PK\x03\x04":
            return _workbook(path)
        if magic == b"\xd0\xcf\x11\xe0":
            raise InputError(f"{path} is an old or locked Excel file. Save it as xlsx or CSV.")
        if magic == b"PAR1":
            raise InputError(f"{path} is a Parquet file. Give it as --dataset, or save it as CSV.")
        if path.suffix.lower() == ".mat":
            raise NoTableError(f"{path} is a MATLAB file. Save its table as CSV.")
        _check_line_count(path)
        encoding = encoding_of(path, encoding, notes)
        with path.open(encoding=encoding, errors="replace") as file:
            is_export = _EXPORT.match(file.read(1000))
    if is_export:
        return {"": [list(_export_rows(path, encoding, names_file)).__iter__]}
    delimited = [functools.partial(_text_rows, path, encoding, each) for each in _DELIMITERS]
    spaced = [functools.partial(_spaced_rows, path, encoding, each) for each in (True, False)]
    return {"": [*delimited, *spaced]}


def _check_line_count(path: Path) -> None:
    line_feeds = returns = 0
    with path.open("rb") as file:
        while block := file.read(2**22):
            line_feeds, returns = line_feeds + block.count(b"\n"), returns + block.count(b"\r")
            limits.SHEET_ROWS.check(line_feeds or returns, path)


def _text_rows(path: Path, encoding: str, delimiter: str) -> Iterator[Row]:
    with path.open(encoding=encoding, errors="replace", newline="") as file:
        reader = csv.reader(_lines(file, path), delimiter=delimiter, skipinitialspace=True)
        number = 1
        try:
            for cells in reader:
                # A note may span lines, but those do not look like rows of the table.
                lines = (line for cell in cells for line in cell.splitlines()[1:])
                if reader.line_num > number and any(
                    line.count(delimiter) >= len(cells) - 1 > 0 and f"{delimiter} " not in line
                    for line in lines
                ):
                    raise csv.Error("a cell swallows the rows after it")
                yield from _tidied(number, cells)
                number = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{path}, row {number}: {error}. Is a quote left open?") from None


def _spaced_rows(path: Path, encoding: str, file_first: bool) -> Iterator[Row]:
    """Reads a list such as `1.png cat`. A file name that begins the line may hold spaces."""
    with path.open(encoding=encoding, errors="replace") as file:
        for number, line in enumerate(_lines(file, path), start=1):
            if not line.startswith("#"):
                words = _WORD.findall(_LEADING_FILE.sub(r'"\1"', line) if file_first else line)
                yield from _tidied(number, map("".join, words))


def _export_rows(path: Path, encoding: str, names_file: exports.NamesFile) -> Iterator[Row]:
    text = path.read_text(encoding, "replace").replace("\0", "").strip("\ufeff\x1a \t\n")
    try:
        found = exports.from_xml(text) if text[0] == "<" else exports.from_json(text, names_file)
        records = list(map(exports.flat, found))
    except (ValueError, SyntaxError, RecursionError) as error:
        raise NoTableError(f"Cannot read {path}: {error}.") from None
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not as its labelling tool writes it ({error!r}).") from None
    limits.SHEET_ROWS.check(len(records), path)
    keys = dict.fromkeys(
        key for record in records for key, value in record.items() if value is not None
    )
    yield from _tidied(0, keys)
    for number, record in enumerate(records, start=1):
        yield from _tidied(number, (exports.as_cell(record.get(key)) for key in keys))


def _lines(file: io.TextIOBase, path: Path) -> Iterator[str]:
    longest = 2**20
    while line := file.readline(longest):
        if len(line) == longest:
            raise InputError(f"{path} has a line of over {longest:,} characters.")
        yield line.replace("\0", "").replace("\x1a", "")


def _workbook(path: Path) -> dict[str, list[Rows]]:
    with zipfile.ZipFile(path) as archive:
        limits.SHEET_BYTES.check(sum(member.file_size for member in archive.infolist()), path)
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(f"{path} is not an xlsx file. Save it as xlsx or CSV.")
    import openpyxl

    with _excel_errors(path):
        # From memory, because openpyxl would judge a path by its extension.
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    return {sheet.title: [functools.partial(_sheet_rows, sheet, path)] for sheet in shown}


def _sheet_rows(sheet: Any, path: Path) -> Iterator[Row]:
    sheet.reset_dimensions()  # Many programs write a wrong size.
    with _excel_errors(path):
        merges = _merged_downwards(sheet)
        carried: dict[int, tuple[str, int]] = {}  # By column: a merged cell, and its last row.
        for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
            limits.SHEET_ROWS.check(number, path)
            cells = ["" if value is None else str(value) for value in values]
            for column, last_row in merges.get(number, []):
                carried[column] = "".join(cells[column : column + 1]), last_row
            for column, (text, last_row) in carried.items():
                if number <= last_row:
                    cells += [""] * (column + 1 - len(cells))
                    cells[column] = text
            yield from _tidied(number, cells)


def _merged_downwards(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """By first row, each merged cell's column and last row. Streaming openpyxl leaves them out."""
    from openpyxl.utils import column_index_from_string

    merges: dict[int, list[tuple[int, int]]] = {}
    with sheet._get_source() as xml:
        for letters, first, last in _MERGED.findall(xml.read()):
            column = column_index_from_string(letters.decode()) - 1
            merges.setdefault(int(first), []).append((column, int(last)))
    return merges


@contextlib.contextmanager
def _excel_errors(path: Path) -> Iterator[None]:
    warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions.
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its XML parser meets.
        raise InputError(f"Cannot read {path}: it is damaged ({error}).") from error


def _tidied(number: int, cells: Iterable[str]) -> Iterator[Row]:
    """The row without its empty end, or nothing if it is blank."""
    tidied = [_cell(cell) for cell in cells]
    width = len(tidied)
    while tidied and not tidied[-1]:
        tidied.pop()
    if tidied:
        yield Row(number, tidied, width)


def _cell(text: str) -> str:
    text = tidy(text)
    forced = _FORCED_TEXT.fullmatch(text)
    return forced[forced.lastindex or 0] if forced else text
