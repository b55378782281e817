"""Joins the columns of several sheets into one table, and asks where they disagree."""

import collections
import os

from lct_tf.data.names import folded, listed, plain
from lct_tf.data.pictures.cells import (
    BY_FILE,
    CLIENT,
    NONE,
    family_of,
    split_of,
    split_of_file,
    without_split,
)
from lct_tf.data.pictures.folders import NO_CLASS
from lct_tf.data.pictures.listing import folder_of
from lct_tf.data.pictures.sheet import Sheet
from lct_tf.data.source import Skipped
from lct_tf.data.table import Table, correspond
from lct_tf.errors import InputError, Question, Reading
from lct_tf.settings import DataSettings

_MOST_SLIPS = 0.1  # Up to this share of a split's sheet may contradict another, and is left out.


def add_columns(table: Table, sheets: list[Sheet], settings: DataSettings) -> None:
    """Adds all but the labels."""
    _name_clients(sheets, settings)
    for role in "split", "client", "patient", "group":
        _merge(table, role, sheets, settings)
    for heading in dict.fromkeys(heading for sheet in sheets for heading in sheet.spare):
        cells: dict[str, str] = {}
        for sheet in sheets:
            cells |= zip(sheet.files, sheet.spare.get(heading, ()), strict=False)
        table.spare[heading] = [cells.get(file, "") for file in table.files]


def add_labels(table: Table, sheets: list[Sheet], settings: DataSettings) -> None:
    """Takes the sheets that belong together: one for each split, or one in each site's folder."""
    sheets.sort(key=lambda s: (bool(s.guessed_by), split_of_file(s.name) == "test", -len(s.files)))
    first, chosen, labels = sheets[0], sheets[:1], dict[str, str]()
    for sheet in sheets[1:]:
        labels |= chosen[-1].by_file("label")
        known = [labels.get(file, "") for file in sheet.files]
        shares_classes = not sheet.guessed_by and set(sheet["label"]) & set(first["label"]) - {""}
        is_alike = shares_classes or sheet.sources["label"] == first.sources["label"]
        may_be_other = any(known) or split_of_file(sheet.name) == "test"
        is_copy = all(known) and correspond(known, sheet["label"])
        if is_copy or (sheet.guessed_by and may_be_other and not is_alike):
            continue
        if not (is_alike or any(known)):
            raise InputError(f"{first.name} and {sheet.name} head their labels differently.")
        chosen.append(sheet)
    _merge(table, "label", chosen, settings)
    homes = _homes(chosen)
    places = {(homes[s], split_of_file(s.name), frozenset(s["client"])) for s in chosen}
    if len(places) < len(chosen) and not settings.labels:
        names = [sheet.name for sheet in chosen]
        alone = (Reading({"labels": name}, f"only {name} counts") for name in names)
        together = Reading({"labels": ",".join(names)}, "they all count")
        readings = [together, *as_clients(chosen), *alone]
        raise Question(f"{listed(names, 5)} label different images.", readings)
    are_sites = all(home and not NO_CLASS.fullmatch(folded(home)) for home in homes.values())
    if are_sites and len(set(homes.values())) > 1 and not settings.client_column:
        sites = {file: homes[sheet] for sheet in chosen for file in sheet.files}
        table.fill("client", (sites.get(file, "") for file in table.files), "the sheets' folders")


def as_clients(sheets: list[Sheet]) -> list[Reading]:
    options = {"labels": ",".join(sheet.name for sheet in sheets), "client_column": BY_FILE}
    sites = list(dict.fromkeys(_sites(sheets).values()))
    return [Reading(options, f"{listed(sites, 3)} are clients with a sheet each")] * (
        len(sites) > 1
    )


def _homes(sheets: list[Sheet]) -> dict[Sheet, str]:
    """Gives each sheet's nearest folder that is not a split's, nor in the paths of all."""
    paths = {s: [n for n in reversed(folder_of(s.name)) if not split_of(n)] for s in sheets}
    shared = {n for s in sheets[:1] for n in paths[s] if all(n in path for path in paths.values())}
    return {s: next((n for n in paths[s] if n not in shared), "") for s in sheets}


def _sites(sheets: list[Sheet]) -> dict[Sheet, str]:
    stems = {s: os.path.splitext(os.path.basename(s.name))[0] for s in sheets}
    return {s: home or without_split(stems[s]) for s, home in _homes(sheets).items()}


def _name_clients(sheets: list[Sheet], settings: DataSettings) -> None:
    """Takes the clients from names such as `client_0.txt`, if those list different images."""
    if settings.client_column not in (None, BY_FILE):
        return
    named = [s for s in sheets if settings.client_column or CLIENT.search(os.path.basename(s.name))]
    sites = _sites([sheet for sheet in named if not sheet.is_extra])
    pairs = {(file, site) for sheet, site in sites.items() for file in sheet.files}
    if len(set(sites.values())) > 1 and (settings.client_column or len(dict(pairs)) == len(pairs)):
        for sheet, site in sites.items():
            sheet.fill("client", [site] * len(sheet.files), "the name")


def add_renamed_labels(table: Table, sheets: list[Sheet]) -> None:
    """Labels the images that lie in no class's folder, by a sheet that has the same classes."""
    if not sheets or all(table["label"]):
        return
    labels = table.by_file("label")
    names = {each: labels[f] for s in sheets for f, each in s.by_file("label").items() if labels[f]}
    names = names if correspond([*names], [*names.values()]) else {}
    names = {label: label for label in labels.values()} | names | {"": ""}
    # Beside splits, images in none of them are illustrations.
    is_placed = table.by_file("split") if "split" in table.columns else dict.fromkeys(labels, "yes")
    for sheet in sheets:
        columns = [sheet["label"]] if "label" in sheet.columns else sheet.spare.values()
        for cells in [cells for cells in columns if set(cells) <= names.keys()][:1]:
            own = {f: names[c] for f, c in zip(sheet.files, cells, strict=True) if is_placed[f]}
            table.fill("label", (own.get(file, "") for file in table.files), sheet.title)


def _merge(table: Table, role: str, sheets: list[Sheet], settings: DataSettings) -> None:
    if not (having := [sheet for sheet in sheets if role in sheet.columns]):
        return
    cells: dict[str, str] = {}
    for sheet in sorted(having, key=_is_trainval):
        own = {file: cell for file, cell in sheet.by_file(role).items() if cell}
        both = [] if _is_trainval(sheet) else filter(cells.get, own)
        conflicts = [
            Skipped(file, f"two {role}s", f"({cells[file]!r}, and in {sheet.title} {own[file]!r})")
            for file in both
            if folded(cells[file]) != folded(own[file])
        ]
        if len(conflicts) > _MOST_SLIPS * len(own) * bool(split_of_file(sheet.name)):
            families = collections.defaultdict(list)
            for each in having:
                families[family_of(each.name)].append(each.name)
            rest = [each.name for each in sheets if each not in having and not each.is_extra]
            readings = [
                Reading({"labels": ",".join(rest + names)}, f"the {role}s are those of {names[0]}")
                for names in families.values()
            ]
            readings += [Reading({"labels": NONE}, "no sheet counts")] * (not settings.labels)
            raise Question("{!r} has {} {}.".format(*conflicts[0]), readings)
        sheet.problems |= {each.file: each for each in conflicts}
        cells = own | cells
    source = f"{having[0].sources[role]} of {listed([sheet.title for sheet in having], 3)}"
    table.fill(role, (cells.get(file, "") for file in table.files), source)


def _is_trainval(sheet: Sheet) -> bool:
    """Such a list gives way to those of its two parts."""
    return "trainval" in plain(os.path.basename(sheet.name))
