"""Patients, lesions, videos and other groups of images that must stay in one split."""

import collections
import re
from collections.abc import Iterator
from typing import NamedTuple

from lct_tf.data.decoding import decode_files
from lct_tf.data.names import plain
from lct_tf.data.pictures.cells import NONE, patient_in
from lct_tf.data.table import Cells, Table, count_leaks
from lct_tf.errors import InputError, Question, Reading
from lct_tf.settings import DataSettings

_FEWEST_GROUPS = 5  # Fewer could not be split five ways, and are more likely a category.
_SAMPLED = 300
NO_PATIENTS = Reading({"patient_column": NONE}, "each image counts by itself")

_GROUP_HEADING = re.compile(
    r"(.*(patient|subject|participant|person|donor|lesion|study|case|exam|slide|specimen|video)"
    r"|series|visit|encounter|accession|animal|individual|group|seq|sequence|clip)(instance)?"
    r"(id|uid|no|nr|num|number|code|key|hash|barcode)|video(name|file)?|identity"
)
_PERSON = re.compile("pa[tcz]i[eë]nt|pacjent|пациент|患者|病人|환자|subject|participant|person")
_ORDINARY_HEADING = re.compile(
    r"(patient)?age.*|.*(date|time|year|width|height|weight|size|count|score|spacing|bmi|sex|gender"
    r"|site|locali[sz]ation|model|device|scanner|camera|version|annotator|rater|fold|class|label"
    r"|category|icd|licen[cs]e|framenum).*|.*age|[xy](min|max|\d)?|[wh]"
)
_CODE = re.compile(r"(?=.*\d)(?=.*[^\W\d_])[\w.-]+|\d+(\.\d+){3,}")  # HAM_0000118, or a UID.
_DATE = re.compile(r"\D*(19|20)\d\d([-_.]?[01]\d([-_.]?[0-3]\d)?)?")  # As cameras name files.

CERTAIN, LIKELY, POSSIBLE = range(3)
_IN_PATH = {
    r"(?i)(?<![a-z])(?:patient|subject|participant|person|case|lesion|pat|pid|sub)"
    r"[-_ ]?(?:id[-_ ]?)?[0-9]+": CERTAIN,
    r"(?i)([^/]+?)[-_./ ]+(?:frame|frm|mp4|mov|avi)[-_./ ]*[0-9]+[^/]*$": CERTAIN,
    r"(?i)(?<![a-z])(?:video|vid|clip|seq)[-_ ]?[0-9]+": CERTAIN,
    r"SOB_[BM]_[A-Z]+-([0-9]+-[0-9]+)": CERTAIN,  # BreakHis.
    r"TCGA-\w\w-\w{4}": CERTAIN,
    r"([^/]+)\.rf\.": CERTAIN,  # Roboflow's augmented copies.
    r"(?:^|/)([^/]*?[0-9]+)[-_][^/]+$": LIKELY,  # 00000013_005.png, 10_left.jpeg.
    r"(?:^|/)([^/]*?[0-9]+[-_][0-9]+)[-_][^/]+$": LIKELY,  # OAS1_0028_MR1_100.jpg.
    r"(?i)(?:^|/)frame[-_]?[0-9]+[-_]([^/]+)\.\w+$": LIKELY,  # frame7_kitchen.jpg.
    (_FRAMES := r"(.+)[-_ ][0-9]{3,}\.\w+$"): LIKELY,  # cat/kitchen_0007.jpg.
    (_FOLDER := r"(.+)/"): LIKELY,  # A level of folders that has no role.
    r"([^/]+)/[^/]+$": POSSIBLE,  # ill/mueller/2.png and well/mueller/1.png are of one patient.
    r"([^/]+)/[^/]+/[^/]+$": POSSIBLE,  # ill/mueller/march/2.png.
    r"([^/]+)[-_ ][^/]+$": POSSIBLE,  # mueller_anna_2.png, mueller (2).png.
    r"(?:^|/)([^/_ ]+)[_ ][^/]+$": POSSIBLE,  # mueller_left_2.png.
    r"[-_ ]([^\W\d_]+-?[0-9]+)[-_ .][^/]*$": POSSIBLE,  # scan3_MRN70002.png.
}


class _Ids(NamedTuple):
    """Values that repeat as ids do."""

    doubt: int  # From CERTAIN to POSSIBLE.
    groups: int
    source: str
    options: dict[str, str]
    cells: Cells

    @property
    def reading(self) -> Reading:
        return Reading(self.options, f"the {self.groups:,} ids in {self.source} each mark a group")


def is_id_heading(heading: str) -> bool:
    return bool(_GROUP_HEADING.fullmatch(plain(heading)))


def matches(pattern: str | re.Pattern[str], files: Cells, role: str = "") -> Cells:
    """Returns what a pattern, or its first pair of parentheses, finds in each path."""
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise InputError(f"--{role}_pattern={pattern} is no regular expression: {error}.") from None
    group = min(regex.groups, 1)
    found = [(match[group] or "") if match else "" for match in map(regex.search, files)]
    if role and files and not any(found):
        raise InputError(f"--{role}_pattern={pattern} fits no path, such as {files[0]!r}.")
    return found


def add_groups(table: Table, settings: DataSettings, root: str, is_settled: bool = False) -> None:
    """Uses ids that are certain, and asks about likely ones. A private run asks about the rest."""
    if settings.patient_pattern:
        ids = matches(settings.patient_pattern, table.files, "patient")
        old, source = (
            table.columns.pop("patient", [""] * len(ids)),
            table.sources.pop("patient", ""),
        )
        table.fill("patient", ids, "--patient_pattern")
        table.fill("patient", old, source)
    if settings.patient_pattern or settings.patient_column or all(table["patient"]):
        return
    if _name_their_patients(table.files, root, settings):
        return
    found = sorted([*_in_columns(table), *_in_paths(table, settings)], key=lambda each: each[:2])
    table.suspected = [each.reading for each in found]
    has_patients = any(table["patient"])
    # Of patients and their studies, the patients are fewer, and keep the studies whole as well.
    evident = [each for each in found if each.doubt <= (CERTAIN if has_patients else LIKELY)]
    if is_settled or not evident or (has_patients and "patient_pattern" in evident[0].options):
        return
    best = evident[0]
    leaks = count_leaks(best.cells, table["split"])
    is_complete = "patient_column" in best.options or best.cells.count("") < len(best.cells) / 10
    if best.doubt > CERTAIN or best.groups < _FEWEST_GROUPS or leaks or not is_complete:
        distinct = {tuple(each.cells): each.reading for each in reversed(found)}
        readings = [each.reading for each in found if each.reading in distinct.values()][:4]
        if (heading := best.options.get("patient_column")) and "client" not in table.columns:
            options = {"client_column": heading, "patient_column": NONE}
            readings.append(Reading(options, f"{best.source} names clients"))
        raise Question(
            f"By {best.source} there seem to be {best.groups:,} groups of images"
            + f", and {leaks:,} lie in two of the given splits" * bool(leaks)
            + ". A patient, an object or a video in two splits would flatter the scores.",
            [*readings, NO_PATIENTS],
        )
    # The prefix keeps lesion 7 from being patient 7.
    prefix = f"{best.options['patient_column']} " if has_patients else ""
    table.fill("patient", (cell and prefix + cell for cell in best.cells), best.source)
    if _PERSON.search(best.source.lower()) and all(best.cells):  # One person may have many lesions.
        table.suspected = []


def _name_their_patients(files: Cells, root: str, settings: DataSettings) -> bool:
    """Tells whether they are DICOM files with ids of their own, by the first and the last."""
    ends = [f"{root}/{file}" for file in files[:1] + files[-1:]]
    may_be_dicom = all(re.search(r"(?i)\.(dcm|dicom|ima|\d+)$|/[^.]*$", file) for file in ends)
    return bool(
        root and may_be_dicom and len({n.patient for n in decode_files(ends, settings)} - {""}) > 1
    )


def _in_columns(table: Table) -> Iterator[_Ids]:
    for heading, cells in table.spare.items():
        values = set(filter(patient_in, set(cells)))
        are_codes, is_named = all(map(_CODE.fullmatch, values)), is_id_heading(heading)
        is_ordinary = _ORDINARY_HEADING.fullmatch(plain(heading))
        if cells == table["label"] or (is_ordinary and not (are_codes or is_named)):
            continue
        is_likely = not is_ordinary and (are_codes or all(map(str.isdecimal, values)))
        doubt = CERTAIN if is_named else LIKELY if is_likely else POSSIBLE
        cells = [cell * (cell in values) for cell in cells]
        needs_one_label = not (are_codes or plain(heading).endswith("id"))
        fewest = 3 if _PERSON.search(plain(heading)) else _FEWEST_GROUPS
        if tally := _tally(table, cells, doubt, needs_one_label, fewest):
            yield _Ids(*tally, f"the column {heading!r}", {"patient_column": heading}, cells)


def _in_paths(table: Table, settings: DataSettings) -> Iterator[_Ids]:
    step = len(table.files) // _SAMPLED + 1
    facts = list(zip(*(table[role][::step] for role in ("label", "client", "split")), strict=True))
    for pattern, doubt in _IN_PATH.items():
        found = [n for n in zip(facts, matches(pattern, table.files[::step]), strict=True) if n[1]]
        # Ids that only repeat the class, client and split, as most folders do, are no groups.
        tell_more = len(set(found)) > len(dict(found))
        if doubt == CERTAIN:
            tell_more = any(each not in own[0] and each not in own[1] for own, each in found)
        is_dismissed = pattern == _FOLDER and "*" in (settings.layout or "").partition("class")[2]
        if is_dismissed or (doubt == LIKELY and all(_DATE.fullmatch(each) for _, each in found)):
            doubt = POSSIBLE
        if tell_more and len(found) > len(facts) / 4:
            cells = matches(pattern, table.files)
            if pattern == _FRAMES and not _are_videos(cells, len(set(facts))):
                continue
            if tally := _tally(table, cells, doubt, True, _FEWEST_GROUPS - (pattern == _FRAMES)):
                source = f"the paths (such as {found[0][1]!r})"
                yield _Ids(*tally, source, {"patient_pattern": pattern}, cells)


def _are_videos(ids: Cells, places: int) -> bool:
    """Tells videos from the classes and cameras of `cat_001.jpg` and `IMG_0001.jpg`.

    Each of the `places`, which are classes at a client in a split, has several videos of its own.
    """
    names = [each.rpartition("/")[2] for each in set(ids) - {""}]
    names = [name for name in names if not _DATE.fullmatch(name)]
    are_numbered = all(re.search("[0-9]{3}", name) for name in names)
    are_several = len(names) >= 2 * places if are_numbered else len(set(names)) >= 3 * places
    return are_several and ids.count("") < len(ids) / 10 and len(ids) >= 3 * len(names)


def _tally(
    table: Table, ids: Cells, doubt: int, needs_one_label: bool, fewest: int = _FEWEST_GROUPS
) -> tuple[int, int] | None:
    """Returns the doubt that remains and the number of groups, or None if these are no groups.

    With `needs_one_label`, only a label that each group shares sets them apart from chance.
    """
    counts = collections.Counter(filter(None, ids))
    repeated = sum(count > 1 for count in counts.values())
    if repeated < (1 if doubt == CERTAIN else max(fewest, counts.total() / 1000)):
        return None
    pairs = {pair for pair in zip(ids, table["label"], strict=True) if pair[0]}
    if len(counts) <= len({label for _, label in pairs}):
        return (
            None if len(pairs) == len(counts) or len(counts) < fewest else (POSSIBLE, len(counts))
        )
    mixed = sum(count > 1 for count in collections.Counter(each for each, _ in pairs).values())
    is_chance = doubt == LIKELY and needs_one_label and mixed > repeated / 4
    return POSSIBLE if is_chance else doubt, len(counts)
