"""Makes a folder's table from its folders, its sheets and its files' names, or asks."""

import re

from lct_tf.data import limits
from lct_tf.data.names import folded, listed
from lct_tf.data.pictures import folders, header, joining, masks
from lct_tf.data.pictures.cells import split_of
from lct_tf.data.pictures.discovery import open_sheets
from lct_tf.data.pictures.groups import add_groups, is_id_heading, matches
from lct_tf.data.pictures.listing import Listing, folder_of
from lct_tf.data.pictures.sheet import Sheet
from lct_tf.data.source import Skipped
from lct_tf.data.table import Table, correspond
from lct_tf.errors import Question, Reading
from lct_tf.settings import DataSettings

# Where a file's name may hold its class: great_dane_1.jpg, 7_001.jpg, 1_cat.jpg.
_LABEL_PATTERNS = (
    r"(?:^|/)([^/\d]+?)[-_. (]*\d[^/]*$",
    r"(?:^|/)([^-_. /]+)[-_. ][^/]*\.\w+$",
    r"[-_. ]([^-_. /]+)\.\w+$",
)
_NUMBERS = re.compile(r"[-.\d]+")
_SPLIT_IN_NAME = re.compile(r"(?i)(?<![a-z])(train(?:ing)?|val(?:id|idation)?|test)(?![a-z])[^/]*$")


def table_of(whole_listing: Listing, settings: DataSettings) -> Table:
    limits.EXAMPLES.check(len(whole_listing), whole_listing.root)
    listing = masks.without_masks(whole_listing, table := Table([]))
    sheets = open_sheets(listing, settings)
    is_whole = bool(settings.labels and sheets and sheets[0].is_whole)
    if is_whole and table.skipped:  # It says itself which files are masks.
        table, sheets = Table([]), open_sheets(listing := whole_listing, settings)
    table.files = list(listing.files())
    joining.add_columns(table, sheets, settings)
    sheets = [sheet for sheet in sheets if not sheet.is_extra]
    _leave_out(table, sheets, _add_labels(table, listing, sheets, settings), settings)
    if "split" not in table.columns and all(map(_SPLIT_IN_NAME.search, table.files)):
        splits = list(map(split_of, matches(_SPLIT_IN_NAME, table.files)))
        if "train" in splits and not correspond(splits, table["label"]):
            table.fill("split", splits, "the files' names")
    add_groups(table, settings, listing.root, is_settled=is_whole)
    return table


def _add_labels(
    table: Table, listing: Listing, sheets: list[Sheet], settings: DataSettings
) -> list[Skipped]:
    """Also adds what else the folders tell. Returns the files that those give no class."""
    labelled = [sheet for sheet in sheets if sheet.guess_labels()]
    readings, names = header.label_readings(table.spare), listed([s.title for s in sheets], 3)
    if not (settings.label_pattern or (labelled and (settings.labels or settings.label_column))):
        try:
            by_folder = folders.table_of(listing, settings.layout)
        except Question as question:
            readings += question.readings or _pattern_readings(table)
            if not (labelled or table.spare or (sheets and settings.labels)):
                raise Question(question.cause, readings) from None
        else:
            if settings.layout or _are_classes(by_folder, sheets, table):
                table.notes += by_folder.notes
                table.take(by_folder, "label", "client", "patient", "split")
                joining.add_renamed_labels(table, sheets)
                return by_folder.skipped
    if settings.label_pattern:
        table.fill("label", matches(settings.label_pattern, table.files, "label"), "the paths")
    elif labelled:
        joining.add_labels(table, labelled, settings)
    else:
        cause = f"Which column of {names} holds the labels? It has {listed([*table.spare], 50)}."
        raise Question(cause, readings)
    table.take(folders.placed(listing, settings.layout or "*"), "client", "patient", "split")
    return []


def _are_classes(by_folder: folders.FolderTable, sheets: list[Sheet], table: Table) -> bool:
    """Tells whether the folders give the classes, or a sheet does. In between, it asks."""
    folder_by_file = by_folder.by_file("label") if sheets else {}
    rivals, is_confirmed, spans_folders = [], False, False
    at_sites = _at_sites(folder_by_file, sheets)
    for sheet in sheets:
        own = [folder_by_file[file] for file in sheet.files]
        ids = sheet["patient"], *(sheet.spare[each] for each in filter(is_id_heading, sheet.spare))
        is_headed = "label" in sheet.columns and not sheet.guessed_by
        if sheet in at_sites:
            rivals.append(sheet)
        elif correspond(own, sheet["label"]):
            is_confirmed = True
        elif len(set(own)) > 1 and any(correspond(own, cells) for cells in ids):
            return False
        elif not is_headed and any(correspond(own, cells) for cells in sheet.spare.values()):
            is_confirmed = True
        elif any(own) and (is_headed or header.may_be_labels(sheet.guessed_by, sheet["label"])):
            rivals.append(sheet)
            spans_folders |= len(set(own)) > 1
    has_several = len(set(by_folder["label"]) - {""}) > 1
    has_one_a_folder = len({folder_of(sheet.name) for sheet in rivals}) > 1 and not spans_folders
    if rivals and (has_one_a_folder or not has_several):
        return False
    choices = [rivals] * (len(rivals) > 1) + [[sheet] for sheet in rivals]
    readings = [
        Reading({"labels": ",".join(s.name for s in some)}, header.classes_are(some[0]["label"]))
        for some in choices
    ]
    readings += joining.as_clients(rivals)
    if not (rivals or is_confirmed):
        likely = {h: cells for h, cells in table.spare.items() if header.may_be_labels(h, cells)}
        numbers = [h for h, cells in table.spare.items() if _NUMBERS.fullmatch(h + "".join(cells))]
        if len(numbers) >= 4 and len(numbers) % 2 == 0:  # Unheaded boxes or landmarks.
            likely = {heading: likely[heading] for heading in likely if heading not in numbers}
        readings = header.label_readings(likely) or (
            [] if has_several else _pattern_readings(table)[:1]
        )
    if readings:
        other = listed([sheet.title for sheet in rivals or sheets], 3) if sheets else "the names"
        as_classes = Reading({"layout": by_folder.layout}, header.classes_are(by_folder["label"]))
        raise Question(f"The folders or {other} may give the classes.", [*readings, as_classes])
    return True


def _at_sites(folder_by_file: dict[str, str], sheets: list[Sheet]) -> list[Sheet]:
    """Finds sheets of one class and one folder each that together contradict the folders."""
    found = {}
    for sheet in (each for each in sheets if "label" in each.columns):
        pairs = set(zip(map(folder_by_file.__getitem__, sheet.files), sheet["label"], strict=True))
        if len(pairs := {pair for pair in pairs if all(pair)}) == 1:
            found[sheet] = pairs.pop()
    folders, labels = ([pair[n] for pair in found.values()] for n in (0, 1))
    are_codes = all(map(str.isdecimal, folders)) or all(map(str.isdecimal, labels))
    are_alike = are_codes or any(folded(a) == folded(b) for a, b in found.values())
    return [] if len(set(folders)) < 2 or (are_alike and correspond(folders, labels)) else [*found]


def _pattern_readings(table: Table) -> list[Reading]:
    found: dict[str, str] = {}
    for pattern in _LABEL_PATTERNS:
        labels = list(filter(None, matches(pattern, table.files)))
        if header.may_be_labels("", labels):
            found.setdefault(header.classes_are(labels), pattern)
    return [Reading({"label_pattern": pattern}, classes) for classes, pattern in found.items()]


def _leave_out(
    table: Table, sheets: list[Sheet], unplaced: list[Skipped], settings: DataSettings
) -> None:
    """Drops the files without a label or with two, each for the reason that says the most."""
    table.skipped += (each for sheet in sheets for each in sheet.skipped)
    table.notes += (note for sheet in sheets for note in sheet.notes)
    reasons = {each.file: each for each in unplaced}
    problems = {file: each for sheet in sheets for file, each in sheet.problems.items()}
    barred = {file for file, each in problems.items() if each.reason != "no label"}
    if sheets and (settings.labels or not unplaced):
        unnamed = set(table.files).difference(*(sheet.files for sheet in sheets))
        reasons |= {file: Skipped(file, "no row in the spreadsheet") for file in unnamed}
        barred |= unnamed if settings.labels else set()
    table.drop_unlabelled(reasons | problems, barred)
