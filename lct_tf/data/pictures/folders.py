"""Labels, clients and splits from the names of the folders that images lie in."""

from collections.abc import Collection, Iterator, Sequence

from lct_tf.data.names import folded, natural_order
from lct_tf.data.pictures.listing import Folder, Picture, walk
from lct_tf.data.source import SPLIT_NAMES, Skipped, Split, split_named
from lct_tf.errors import InputError

_ROLES = ("class", "client", "patient", "*")


def pictures_by_folder(
    root: str, layout: str | None, skipped: list[Skipped], notes: list[str]
) -> Iterator[Picture]:
    folders = [folder for folder, _ in walk(root)]
    depth = split_level(folders)
    if layout:
        roles = parse_layout(layout)
        if "class" not in roles:
            raise InputError(f"--layout={layout} has no class, and there is no --labels.")
    else:
        placed = (split_off(folder, depth) for folder in folders)
        inside = [levels for split, levels in placed if depth is None or split != Split.UNASSIGNED]
        roles = _infer_roles(root, inside, notes)
    for folder, names in walk(root):
        split, levels = split_off(folder, depth)
        facts = dict(zip(roles, levels, strict=False))
        prefix = "".join(f"{level}/" for level in folder)
        for name in sorted(names, key=natural_order):
            if depth is not None and split == Split.UNASSIGNED:
                skipped.append(Skipped(prefix + name, "outside the train, val and test folders"))
            elif "class" not in facts:
                skipped.append(Skipped(prefix + name, "not in a class's folder"))
            else:
                client, patient = facts.get("client", ""), facts.get("patient", "")
                yield Picture(prefix + name, facts["class"], split, client, patient)


def parse_layout(layout: str) -> list[str]:
    roles = layout.strip("/").split("/")
    named = [role for role in roles if role != "*"]
    if not set(roles) <= set(_ROLES) or len(set(named)) < len(named):
        raise InputError(
            f"--layout must name folder levels with {', '.join(_ROLES)}, each name at most once, "
            f"as in client/class; not {layout!r}."
        )
    return roles


def split_level(folders: Collection[Folder]) -> int | None:
    """The depth at which folders name splits. A lone `train` beside `bus` and `car` is a class."""
    for depth in range(max(map(len, folders), default=0)):
        names = {folded(folder[depth]) for folder in folders if depth < len(folder)}
        if names <= SPLIT_NAMES.keys() or len(set(map(split_named, names)) - {None}) > 1:
            return depth
    return None


def split_off(folder: Folder, depth: int | None) -> tuple[Split, Folder]:
    """The split that the level at `depth` names, and the other levels."""
    if depth is None or depth >= len(folder) or (split := split_named(folder[depth])) is None:
        return Split.UNASSIGNED, folder
    return split, folder[:depth] + folder[depth + 1 :]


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
        raise InputError(
            f"{root} has two levels of folders, and it is unclear which names the classes. Remove "
            f"stray ones, or give --layout={'*/' * first}client/class, class/patient or class/*."
        )
    roles = [*skipped_levels, "client", *["*"] * (second - first - 1), "class"]
    notes.append(f"Folders are read as {'/'.join(roles)}; --layout can say otherwise.")
    return roles
