"""Labels, clients and splits from the names of the folders that images lie in."""

import collections
import dataclasses
import re
from collections.abc import Collection, Iterator, Sequence

from lct_tf.data.names import folded, natural_order
from lct_tf.data.pictures.cells import split_of
from lct_tf.data.pictures.listing import Folder, Listing, Picture, prefix_of
from lct_tf.data.pictures.masks import IMAGE_FOLDER
from lct_tf.data.pictures.plausibility import refuse_unlikely_roles
from lct_tf.data.source import SPLIT_NAMES, Revised, Skipped, Split, split_named
from lct_tf.errors import InputError

_ROLES = ("class", "client", "patient", "*")
_NO_CLASS = ("unknown", "unlabeled", "unlabelled", "all", "all_classes")
_SPLIT_WORD = re.compile("|".join([*sorted(SPLIT_NAMES, reverse=True), r"set|[\W\d_]"]))


@dataclasses.dataclass(frozen=True)
class FolderPictures:
    """Makes the pictures anew on each pass, so that only their names take memory."""

    folders: list[tuple[Picture, list[str]]]  # What a folder's pictures share, and their names.

    def __iter__(self) -> Iterator[Picture]:
        for (prefix, *facts), names in self.folders:
            yield from (Picture._make([prefix + name, *facts]) for name in names)


def pictures_by_folder(
    listing: Listing,
    layout: str | None,
    skipped: list[Skipped],
    notes: list[str],
    first_release: bool = False,
) -> FolderPictures:
    depth = split_level(listing.images, first_release)
    placed = {folder: split_off(folder, depth, first_release) for folder in listing.images}
    inside = {
        folder: levels
        for folder, (split, levels) in placed.items()
        if depth is None or split != Split.UNASSIGNED
    }
    if layout:
        roles = parse_layout(layout)
        if "class" not in roles:
            raise InputError(f"--layout={layout} has no class, and there is no --labels.")
    elif first_release:
        roles = _infer_roles(listing.root, list(inside.values()), notes)
    else:
        inside = _without_wrappers(inside, depth, notes)
        roles = _infer_roles(listing.root, list(inside.values()), notes)
        refuse_unlikely_roles(listing, roles, inside)

    labelled = []
    for folder, names in listing.images.items():
        facts = dict(zip(roles, inside.get(folder, ()), strict=False))
        prefix = prefix_of(folder)
        names.sort(key=natural_order)
        if "class" in facts:
            client, patient = facts.get("client", ""), facts.get("patient", "")
            shared = Picture(prefix, facts["class"], placed[folder][0], client, patient)
            labelled.append((shared, names))
        elif folder in inside:
            skipped.extend(Skipped(prefix + name, "not in a class's folder") for name in names)
        else:
            reason = "outside the train, val and test folders"
            skipped.extend(Skipped(prefix + name, reason) for name in names)
    return FolderPictures(labelled)


def parse_layout(layout: str) -> list[str]:
    roles = layout.strip("/").split("/")
    named = [role for role in roles if role != "*"]
    if not set(roles) <= set(_ROLES) or len(set(named)) < len(named):
        raise InputError(
            f"--layout must name folder levels with {', '.join(_ROLES)}, each name at most once, "
            f"as in client/class; not {layout!r}."
        )
    return roles


def split_level(folders: Collection[Folder], first_release: bool) -> int | None:
    """The depth at which folders name splits. A lone `train` beside `bus` and `car` is a class."""
    for depth in range(max(map(len, folders), default=0)):
        names = {folder[depth] for folder in folders if depth < len(folder)}
        splits = {n: s for n in names if (s := _split_of_folder(n, first_release)) is not None}
        rests = {_SPLIT_WORD.sub("", folded(name)) for name in splits}
        # Classes such as `bullet_train` and `test_tube` are few, and have no other word in common.
        are_classes = len(names) >= 2 * len(splits) and len(rests) == len(splits) and all(rests)
        if set(map(folded, names)) <= SPLIT_NAMES.keys() or (
            len(set(splits.values())) > 1 and (first_release or not are_classes)
        ):
            return depth
    return None


def split_off(folder: Folder, depth: int | None, first_release: bool) -> tuple[Split, Folder]:
    """The split that the level at `depth` names, and the other levels."""
    name = folder[depth] if depth is not None and depth < len(folder) else ""
    if depth is None or (split := _split_of_folder(name, first_release)) is None:
        return Split.UNASSIGNED, folder
    return split, folder[:depth] + folder[depth + 1 :]


def _split_of_folder(name: str, first_release: bool) -> Split | None:
    return split_named(name) if first_release else split_of(name, "")


def _without_wrappers(
    inside: dict[Folder, Folder], depth: int | None, notes: list[str]
) -> dict[Folder, Folder]:
    """Drops the levels that only wrap others, as in `val/images` and `train/train`."""
    children = collections.defaultdict(set)
    for folder in inside:
        for level, name in enumerate(folder):
            children[folder[:level]].add(name)

    def is_wrapper(parent: Folder, name: str) -> bool:
        if len(children[parent]) > 1:
            return False
        split = split_named(name)
        repeats = any(
            folded(name) == folded(above) or (split is not None and split == split_named(above))
            for above in parent[-1:]
        )
        is_unlabelled = (
            bool(parent) and split_named(parent[-1]) == Split.TEST and folded(name) in _NO_CLASS
        )
        return repeats or is_unlabelled or bool(IMAGE_FOLDER.fullmatch(folded(name)))

    kept, wrappers = {}, {}
    for folder in inside:
        levels = [(n, name) for n, name in enumerate(folder) if n != depth]
        wrappers[folder] = tuple((n, name) for n, name in levels if is_wrapper(folder[:n], name))
        kept[folder] = tuple(name for n, name in levels if (n, name) not in wrappers[folder])
    if len({wrappers[folder] for folder in inside if folder}) < 2 and any(kept.values()):
        return inside  # The same levels throughout, which `*` stands for.
    for folder in filter(wrappers.get, inside):
        example = "/".join(folder[: wrappers[folder][-1][0] + 1])
        notes.append(Revised(f"Folders such as {example!r} only wrap others, and name no class."))
        break
    return kept


def _infer_roles(root: str, folders: Sequence[Folder], notes: list[str]) -> list[str]:
    folders = [tuple(map(folded, folder)) for folder in folders if folder]
    if not folders:
        raise InputError(
            f"The images in {root} are not in a folder for each class. "
            "Give their labels in a spreadsheet, with --labels."
        )
    depths = range(max(map(len, folders)))
    levels = [{folder[depth] for folder in folders if depth < len(folder)} for depth in depths]
    # A level with one name throughout, such as an archive's own folder, says nothing.
    first, *deeper = [depth for depth in depths if len(levels[depth]) > 1] or [0]
    skipped_levels = ["*"] * first
    holding_images = {folder[first] for folder in folders if len(folder) == first + 1}
    if not deeper or holding_images == levels[first]:
        return [*skipped_levels, "class"]

    second = deeper[0]
    pairs = {(folder[first], folder[second]) for folder in folders if second < len(folder)}
    inner_names_recur = len(levels[second]) < len(pairs)
    if splits := [name for name in sorted(levels[first]) if split_named(name) is not None]:
        raise InputError(
            f"In {root}, {splits[0]!r} looks like a split, and the folders beside it do not. "
            "Give each split a folder at one level, or say what the levels are with --layout."
        )
    if not inner_names_recur or holding_images:
        above = "*/" * first
        raise InputError(
            f"{root} has two levels of folders, and it is unclear which names the classes. Remove "
            f"stray ones, or give --layout={above}client/class, {above}class/patient or "
            f"{above}class/*."
        )
    roles = [*skipped_levels, "client", *["*"] * (second - first - 1), "class"]
    notes.append(f"Folders are read as {'/'.join(roles)}; --layout can say otherwise.")
    return roles
