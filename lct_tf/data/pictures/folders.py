"""Labels, clients and splits from the names of the folders that images lie in."""

import collections
import dataclasses
import re
from collections.abc import Collection, Mapping

from lct_tf.data.columns import no_labels
from lct_tf.data.names import folded, listed
from lct_tf.data.pictures.cells import CLIENT, split_of
from lct_tf.data.pictures.listing import Folder, Listing, prefix_of
from lct_tf.data.pictures.masks import IMAGE_FOLDER, MASK_FOLDER, likely_mask_folder
from lct_tf.data.source import SPLIT_NAMES, Skipped
from lct_tf.data.table import Table
from lct_tf.errors import InputError, Question, Reading

_ROLES = {"class": "label", "client": "client", "patient": "patient"}
_MEANINGS = {"*": "mean nothing", "class": "are classes"} | {
    n: f"are {n}s" for n in ("client", "patient")
}
_THREE_LEVELS = ("client", "patient", "class"), ("client", "class", "patient")
_SPLIT_WORD = re.compile("|".join([*sorted(SPLIT_NAMES, reverse=True), r"set|[\W\d_]"]))
NO_CLASS = re.compile(
    r"(patient|study|series|visit|images|batch|fold|.*(images|imgs).part)[-_ ]?\d+"
)
_NO_INNER_CLASS = re.compile(r"(subject|case|part)[-_ ]?\d+|\d+x")
_RENDITION = re.compile(r"colou?r|gr[ae]y(scale)?|segmented|raw|originals?|augmented|resized|rois?")
_PATIENT = re.compile(r"(pa[tcz]iente?|subject|person|proband|donor|mrn)[-_ ]?(id)?\W?\d+")
_MAYBE_PATIENT = re.compile(
    r"(p|pat|pid|sub|case|id|participant)[-_ ]?\d+|\D*\d{5,}|(?!19|20)\d{4}"
)
_MANY_FOLDERS, _FEW_IMAGES = 8, 20  # So many folders, of so few images each, may be patients.


@dataclasses.dataclass(eq=False)
class FolderTable(Table):
    layout: str = ""  # As --layout would give it.


def table_of(listing: Listing, layout: str | None) -> FolderTable:
    """Reads the folders by a layout, or else by the one that their names show."""
    if layout and "class" not in layout:
        raise Question(f"--layout={layout} has no class, and no sheet gives any.", [])
    return placed(listing, layout)


def placed(listing: Listing, layout: str | None) -> FolderTable:
    depth, table = _split_level(listing.images), FolderTable(list(listing.files()))
    splits = {
        f: split_of(f[depth]) if depth is not None and f[depth:] else "" for f in listing.images
    }
    levels = {f: tuple(n for at, n in enumerate(f) if at != depth or not splits[f]) for f in splits}
    inside = {folder: levels[folder] for folder in levels if depth is None or splits[folder]}
    if not layout or "class" in layout:
        levels = _with_classes(inside, splits)
    if not layout:
        levels = _without_wrappers(levels, depth, table.notes)
        layout = _inferred_layout(listing, levels, table.notes)
        _ask_about_lone_numbers(levels, splits, layout)
    table.layout, roles = layout, _parse_layout(layout)
    facts = {
        f: dict(zip(roles, levels.get(f, ()), strict=False)) | {"split": splits[f]} for f in splits
    }
    for level, role in (_ROLES | {"split": "split"}).items():
        cells: list[str] = []
        for folder, names in listing.images.items():
            cells += [facts[folder].get(level, "")] * len(names)
        table.fill(role, cells, "the folders")
    for folder in (folder for folder in facts if "class" not in facts[folder]):
        reason = (
            "not in a class's folder"
            if folder in inside
            else "outside the train, val and test folders"
        )
        table.skipped += (Skipped(prefix_of(folder) + n, reason) for n in listing.images[folder])
    return table


def _parse_layout(layout: str) -> list[str]:
    roles = layout.strip("/").split("/")
    named = [role for role in roles if role != "*"]
    if not set(named) <= set(_ROLES) or len(set(named)) < len(named):
        raise InputError(
            f"--layout must name folder levels with {', '.join(_ROLES)} or *, each name at most "
            f"once, as in client/class; not {layout!r}."
        )
    return roles


def _split_level(folders: Collection[Folder]) -> int | None:
    """Finds the depth at which folders name splits. A lone `train` beside `bus` is a class."""
    for depth in range(max(map(len, folders), default=0)):
        names = {folder[depth] for folder in folders if depth < len(folder)}
        splits = {name: split for name in names if (split := split_of(name))}
        rests = {_SPLIT_WORD.sub("", folded(name)) for name in splits}
        # Classes such as `bullet_train` and `test_tube` are few, and have no other word in common.
        are_classes = len(names) >= 2 * len(splits) and len(rests) == len(splits) and all(rests)
        if set(map(folded, names)) <= SPLIT_NAMES.keys() or (
            len(set(splits.values())) > 1 and not are_classes
        ):
            return depth
    return None


def _names_by_split(
    levels: Mapping[Folder, Folder], splits: Mapping[Folder, str]
) -> dict[str, set[str]]:
    names = collections.defaultdict(set)
    for folder in filter(levels.get, levels):
        names[splits[folder]].add(folded(levels[folder][-1]))
    return names


def _with_classes(
    levels: dict[Folder, Folder], splits: Mapping[Folder, str]
) -> dict[Folder, Folder]:
    """Leaves out `unlabeled/`, and the one made-up class that Keras needs for other images."""
    names = _names_by_split(levels, splits)
    blanks = no_labels(set().union(*names.values()))
    for split in "validation", "test":
        others = {own for f, own in levels.items() if splits[f] not in (split, "test")}
        if len(names[split]) == 1 < len(others):
            blanks |= names[split] - {folded(name) for own in others for name in own}
    return {f: () if own and folded(own[-1]) in blanks else own for f, own in levels.items()}


def _ask_about_lone_numbers(
    levels: Mapping[Folder, Folder], splits: Mapping[Folder, str], layout: str
) -> None:
    """A made-up class is often called 0, as a real one may be."""
    names = _names_by_split(levels, splits)
    if len(names["train"]) > 1 and (lone := [f for f in levels if names[splits[f]] == {"0"}]):
        others = f"^(?!{'|'.join(re.escape(prefix_of(f)) for f in lone)}).*?([^/]+)/[^/]+$"
        readings = [
            Reading({"layout": layout}, "they are all of the class '0'"),
            Reading({"layout": layout, "label_pattern": others}, "they have no labels"),
        ]
        raise Question(f"All {splits[lone[0]]} images lie in a folder called '0'.", readings)


def _without_wrappers(
    inside: dict[Folder, Folder], depth: int | None, notes: list[str]
) -> dict[Folder, Folder]:
    """Drops the levels that only wrap others, as in `val/images` and `train/train`."""
    children = collections.defaultdict(set)
    for folder in inside:
        for level, name in enumerate(folder):
            children[folder[:level]].add(name)

    def is_wrapper(parent: Folder, name: str) -> bool:
        names = {split_of(each) or folded(each) for each in (*parent[-1:], name)}
        repeats = bool(parent) and len(names) == 1
        return len(children[parent]) == 1 and (
            repeats or bool(IMAGE_FOLDER.fullmatch(folded(name)))
        )

    kept, wrappers = {}, {}
    for folder in filter(inside.get, inside):
        levels = [(n, name) for n, name in enumerate(folder) if n != depth]
        wrappers[folder] = tuple((n, name) for n, name in levels if is_wrapper(folder[:n], name))
        kept[folder] = tuple(name for n, name in levels if (n, name) not in wrappers[folder])
    if len(set(wrappers.values())) < 2 and any(kept.values()):
        return inside  # The same levels throughout, which `*` stands for.
    for folder in filter(wrappers.get, wrappers):
        example = "/".join(folder[: wrappers[folder][-1][0] + 1])
        notes.append(f"Folders such as {example!r} only wrap others, and name no class.")
        break
    return kept


def _inferred_layout(listing: Listing, inside: Mapping[Folder, Folder], notes: list[str]) -> str:
    root, folders = listing.root, [tuple(map(folded, each)) for each in inside.values() if each]
    if not folders:
        raise Question(
            f"The images in {root} are not in a folder for each class. Give their labels in a "
            "spreadsheet, with --labels.",
            [],
        )
    depths = range(max(map(len, folders)))
    levels = [sorted({each[depth] for each in folders if depth < len(each)}) for depth in depths]
    # A level with one name throughout, such as an archive's own folder, says nothing.
    first, *deeper = [depth for depth in depths if len(levels[depth]) > 1] or [0]
    holding_images = {folder[first] for folder in folders if len(folder) == first + 1}
    second = deeper[0] if deeper and len(holding_images) < len(levels[first]) else first
    outer, inner, is_flat = levels[first], levels[second], first == second

    used = [first] if is_flat else [first, second, *deeper[1:2]]

    def layout(*roles: str) -> str:
        at = dict(zip(used, roles, strict=False))
        return "/".join(at.get(depth, "*") for depth in range(max(at) + 1))

    def question(cause: str, *choices: tuple[str, ...]) -> Question:
        readings = []
        for roles in *choices, *_THREE_LEVELS * (len(used) > 2):
            said = (
                f"{listed(levels[n], 3)} {_MEANINGS[r]}" for n, r in zip(used, roles, strict=False)
            )
            readings.append(Reading({"layout": layout(*roles)}, ", and ".join(said)))
        return Question(f"In {root}, {cause}.", readings)

    usual = ("class", "*") if is_flat else ("client", "class")
    others = (
        []
        if is_flat
        else [("patient", "class"), ("*", "class"), ("class", "patient"), ("class", "*")]
    )
    pairs = {(each[first], each[second]) for each in folders if second < len(each)}
    if not is_flat and (splits := list(filter(split_of, outer))):
        raise question(
            f"{splits[0]!r} looks like a split, and the folders beside it do not", usual, *others
        )
    if not is_flat and (len(inner) == len(pairs) or holding_images):
        raise question(
            "it is unclear which names the classes, of two levels of folders", usual, *others
        )
    masks = [name for name in inner if not is_flat and MASK_FOLDER.fullmatch(name)]
    if any("mask" in name for name in inner if name not in masks):  # As `no_mask` is.
        masks = []
    if (folder := likely_mask_folder(listing)) in inside or masks:
        example = masks[0] if masks else "/".join(folder or ())
        raise question(f"folders such as {example!r} seem to hold masks. Move those away", usual)
    odd = [NO_CLASS] + [_NO_INNER_CLASS, _RENDITION] * (not is_flat)
    has_images = not is_flat and any(map(IMAGE_FOLDER.fullmatch, inner))
    if has_images or any(all(map(pattern.fullmatch, inner)) for pattern in odd):
        raise question(f"{listed(inner, 3)} do not look like classes", *others[2:], usual)
    if is_flat:
        return layout("class")
    if all(map(_RENDITION.fullmatch, outer)):
        cause = (
            f"{listed(outer)} seem to be versions of the same images. Give one of them as --dataset"
        )
        raise question(cause, usual)
    are_patients = all(map(_PATIENT.fullmatch, outer))
    are_clients = all(CLIENT.search(n) or re.fullmatch(r"\d|10", n) for n in outer) or "0" in outer
    are_small = len(outer) >= _MANY_FOLDERS and len(listing) < _FEW_IMAGES * len(outer)
    may_be_patients = are_small or all(map(_MAYBE_PATIENT.fullmatch, outer))
    if may_be_patients and not (are_patients or are_clients):
        raise question(f"{listed(outer, 3)} may be patients", others[0], usual)
    found = layout("patient" if are_patients else "client", "class")
    notes.append(f"Folders are read as {found}; --layout can say otherwise.")
    return found
