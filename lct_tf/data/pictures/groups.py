"""Patients, lesions and other groups of images that must stay in one split."""

import collections
import functools
import itertools
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from lct_tf.data.pictures.cells import patient_in
from lct_tf.data.pictures.header import NO_COLUMN, plain
from lct_tf.data.pictures.listing import Picture
from lct_tf.data.source import Revised, Split, Suspected
from lct_tf.errors import InputError
from lct_tf.settings import DataSettings

_FEWEST_GROUPS = 5  # Fewer could not be split five ways, and are more likely a category.
_SAMPLED = 200

_ID = "(id|uid|no|nr|num|number|code|key|hash|barcode)"
_GROUP_HEADING = re.compile(
    rf"(.*(patient|subject|participant|person|donor|lesion|study|case|exam|slide|specimen|video)"
    rf"|series|visit|encounter|accession|animal|individual|group)(instance)?{_ID}"
)
_PERSON_WORD = re.compile(
    "pa[tcz]i[eë]nt|pacjent|пациент|患者|病人|환자|subject|participant|person"
)
_ORDINARY_HEADING = re.compile(
    r"(patient)?age.*|.*(date|time|year|width|height|weight|size|count|score|spacing|bmi|sex|gender"
    r"|site|locali[sz]ation|model|device|scanner|camera|version|annotator|rater|fold|class|label"
    r"|icd).*|.*age|[xy](min|max|\d)?|[wh]"
)
_CODE = re.compile(r"(?=.*\d)(?=.*[^\W\d_])[\w.-]+|\d+(\.\d+){3,}")  # HAM_0000118, or a UID.

_PATIENT_IN_PATH = (
    r"(?i)(?<![a-z])(?:patient|subject|participant|person|case|lesion|pat|pid|sub)"
    r"[-_ ]?(?:id[-_ ]?)?[0-9]+"
)
_LIKELY_IN_PATH = (
    r"SOB_[BM]_[A-Z]+-([0-9]+-[0-9]+)",  # BreakHis.
    r"TCGA-\w\w-\w{4}",
    r"([^/]+)\.rf\.",  # Roboflow's augmented copies.
    r"(?:^|/)([^/]*?[0-9]+)[-_][^/]+$",  # 00000013_005.png, 10_left.jpeg.
    r"(?:^|/)([^/]*?[0-9]+[-_][0-9]+)[-_][^/]+$",  # OAS1_0028_MR1_100.jpg, and GTSRB's tracks.
    r"(.+)/",  # A level of folders that has no role.
)
_POSSIBLE_IN_PATH = (
    r"([^/]+)/[^/]+$",  # ill/mueller/2.png and well/mueller/1.png are of one patient.
    r"([^/]+)/[^/]+/[^/]+$",  # ill/mueller/march/2.png.
    r"([^/]+)[-_ ][^/]+$",  # mueller_anna_2.png, mueller (2).png.
    r"(?:^|/)([^/_ ]+)[_ ][^/]+$",  # mueller_left_2.png.
    r"[-_ ]([^\W\d_]+-?[0-9]+)[-_ .][^/]*$",  # scan3_MRN70002.png.
)


class _Candidate(NamedTuple):
    place: str
    flag: str
    ids: Callable[[], Iterable[str]]  # One for each picture.
    is_named: bool  # Its heading or prefix says that it is an id.
    needs_one_label: bool  # Only a label shared within each group sets it apart from chance.


class _Tally(NamedTuple):
    groups: int
    in_two_splits: int
    is_complete: bool


def with_groups(
    pictures: Iterable[Picture],
    columns: Mapping[str, list[str]],
    settings: DataSettings,
    notes: list[str],
) -> tuple[Iterable[Picture], str]:
    """Gives pictures the ids that are certain, and names the flag for those that are likely.

    `pictures` is gone through several times. Also returns the heading of the column used, if any.
    """
    if settings.patient_pattern:
        return _by_pattern(pictures, settings.patient_pattern), ""
    if settings.patient_column:
        return pictures, ""
    sample = _sample(pictures)
    suspected = list(_suspected(pictures, columns, sample))
    if any(picture.patient for picture in (pictures if columns else sample)):
        candidates = [*_in_columns(_where_no_patient(pictures, columns))]
    else:
        candidates = [*_in_columns(columns), *_in_paths(pictures, sample)]
    tallied = [(each, tally) for each in candidates if (tally := _tally(pictures, each))]
    if not tallied:
        notes += suspected
        return pictures, ""
    # Of patients and their studies, the patients are fewer, and keep the studies whole as well.
    best, tally = min(tallied, key=lambda t: (not t[0].is_named, t[0].is_named * t[1].groups))
    found = f"{tally.groups:,} groups of images"
    is_dicom = any(picture.file.lower().endswith((".dcm", ".dicom")) for picture in sample)
    is_certain = best.is_named and tally.is_complete and tally.groups >= _FEWEST_GROUPS
    leaks = tally.in_two_splits > 0
    if is_certain and not leaks and not is_dicom:  # DICOM names its own patients.
        # Lesions or studies keep the scores honest, but a patient may have several.
        notes += [] if _PERSON_WORD.search(best.place.lower()) and all(best.ids()) else suspected
        notes.append(
            Revised(
                f"By {best.place} there are {found}, and each stays in one split, as a patient "
                f"does. --patient_column={NO_COLUMN} turns this off."
            )
        )
        return _with_ids(pictures, best.ids()), best.flag.removeprefix("--patient_column=")
    notes += suspected
    leak = f", and {tally.in_two_splits:,} lie in two of the given splits" if leaks else ""
    flag, _, value = best.flag.partition("=")
    notes.append(
        f"By {best.place} there seem to be {found}{leak}. If a group is one patient or object, "
        f"scores will be too high: {flag}={shlex.quote(value)}{' --resplit' * leaks} keeps "
        "each in one split."
    )
    return pictures, ""


def _suspected(
    pictures: Iterable[Picture], columns: Mapping[str, list[str]], sample: list[Picture]
) -> Iterator[Suspected]:
    """Yields all that could be patients' ids, since a private run must not miss or guess them."""
    if all(picture.patient for picture in pictures):
        return
    for heading, cells in columns.items():
        counts = collections.Counter(filter(patient_in, cells))
        is_ordinary = _ORDINARY_HEADING.fullmatch(plain(heading))
        if is_ordinary and not all(map(_CODE.fullmatch, counts)):
            continue
        is_named = _PERSON_WORD.search(plain(heading)) or _GROUP_HEADING.fullmatch(plain(heading))
        if (3 if is_named else _FEWEST_GROUPS) <= len(counts) < counts.total():
            flag = f"--patient_column={shlex.quote(heading)}"
            yield Suspected(f"{flag}   if its {len(counts):,} values are patients")
    for each in _in_paths(pictures, sample, _POSSIBLE_IN_PATH):
        if tally := _tally(pictures, each._replace(needs_one_label=False)):
            flag = f"--patient_pattern={shlex.quote(each.flag.partition('=')[2])}"
            yield Suspected(f"{flag}   if the {tally.groups:,} ids that it finds are patients")


def _sample(pictures: Iterable[Picture]) -> list[Picture]:
    """Takes evenly spaced pictures, without knowing how many there are."""
    sample, waiting, step = [], iter(pictures), 1
    while more := list(itertools.islice(waiting, 0, _SAMPLED * step, step)):
        sample += more
        if len(sample) >= 2 * _SAMPLED:
            sample, step = sample[::2], 2 * step
    return sample


def _where_no_patient(
    pictures: Iterable[Picture], columns: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """Keeps the ids of images that lack a patient, marked so that lesion 7 is not patient 7."""
    return {
        heading: [
            f"{heading} {cell}" if patient_in(cell) and not picture.patient else ""
            for picture, cell in zip(pictures, cells, strict=True)
        ]
        for heading, cells in columns.items()
        if _GROUP_HEADING.fullmatch(plain(heading))
    }


def _in_columns(columns: Mapping[str, list[str]]) -> Iterator[_Candidate]:
    for heading, cells in columns.items():
        is_named = bool(_GROUP_HEADING.fullmatch(plain(heading)))
        values = set(filter(patient_in, set(cells)))
        are_codes = all(map(_CODE.fullmatch, values))
        is_ordinary = _ORDINARY_HEADING.fullmatch(plain(heading))
        if is_named or (not is_ordinary and (are_codes or all(map(str.isdecimal, values)))):
            ids = [cell if cell in values else "" for cell in cells]
            needs_one_label = not (is_named or are_codes or plain(heading).endswith("id"))
            flag = f"--patient_column={heading}"
            yield _Candidate(
                f"the column {heading!r}", flag, ids.__iter__, is_named, needs_one_label
            )


def _in_paths(
    pictures: Iterable[Picture], sample: list[Picture], more: Iterable[str] = ()
) -> Iterator[_Candidate]:
    for pattern in _PATIENT_IN_PATH, *_LIKELY_IN_PATH, *more:
        regex = re.compile(pattern)
        found = [(p, each) for p in sample if (each := _id_in(regex, p.file))]
        is_named = pattern == _PATIENT_IN_PATH
        # Ids that only repeat the class, client and split, as most folders do, are no groups.
        if is_named:
            tell_more = any(each not in p.label and each not in p.client for p, each in found)
        else:
            kinds = {(p.label, p.client, p.split, each) for p, each in found}
            tell_more = len(kinds) > len({kind[:3] for kind in kinds})
        if tell_more and len(found) > len(sample) / 4:
            yield _Candidate(
                f"ids in the paths, such as {found[0][1]!r},",
                f"--patient_pattern={pattern}",
                functools.partial(_ids_in, regex, pictures),
                is_named,
                needs_one_label=not is_named,
            )


def _tally(pictures: Iterable[Picture], candidate: _Candidate) -> _Tally | None:
    """Counts the groups, or returns None if the ids do not look like groups at all."""
    first: dict[str, tuple[str, Split]] = {}
    repeated, mixed, leaking = set(), set(), set()
    counts: collections.Counter[bool] = collections.Counter()
    classes = set()
    for picture, group in zip(pictures, candidate.ids(), strict=True):
        counts[bool(group)] += 1
        if group in first:
            label, split = first[group]
            repeated.add(group)
            if picture.label != label:
                mixed.add(group)
            if picture.split != split and Split.UNASSIGNED not in (split, picture.split):
                leaking.add(group)
        elif group:
            first[group] = picture.label, picture.split
            classes.add(picture.label)
    if not repeated or len(first) <= len(classes):
        return None
    if not candidate.is_named and len(repeated) < max(_FEWEST_GROUPS, counts[True] / 1000):
        return None
    if candidate.needs_one_label and len(mixed) > len(repeated) / 4:
        return None
    is_column = candidate.flag.startswith("--patient_column")  # There, a blank means unknown.
    return _Tally(len(first), len(leaking), is_column or counts[True] >= 9 * counts[False])


def _by_pattern(pictures: Iterable[Picture], pattern: str) -> Iterable[Picture]:
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"--patient_pattern={pattern} is no regular expression: {error}."
        ) from None
    for picture in itertools.islice(pictures, 1):
        if not any(_ids_in(regex, pictures)):
            raise InputError(f"--patient_pattern={pattern} fits no path, such as {picture.file!r}.")
    return _with_ids(pictures, _ids_in(regex, pictures))


def _id_in(regex: re.Pattern[str], file: str) -> str:
    match = regex.search(file)
    return (match[min(regex.groups, 1)] or "") if match else ""


def _ids_in(regex: re.Pattern[str], pictures: Iterable[Picture]) -> Iterator[str]:
    return (_id_in(regex, picture.file) for picture in pictures)


def _with_ids(pictures: Iterable[Picture], ids: Iterable[str]) -> Iterator[Picture]:
    for picture, group in zip(pictures, ids, strict=True):
        yield picture._replace(patient=group or picture.patient)
