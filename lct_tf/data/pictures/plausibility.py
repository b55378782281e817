"""Refusing an inferred layout where the folders' names show that it is wrong."""

import re
from collections.abc import Mapping

from lct_tf.data.names import folded
from lct_tf.data.pictures.header import listed
from lct_tf.data.pictures.listing import Folder, Listing
from lct_tf.data.pictures.masks import IMAGE_FOLDER, MASK_FOLDER, likely_mask_folder
from lct_tf.errors import InputError

_NO_CLASS = re.compile(r"(patient|study|series|visit|images|batch|fold|.*images.part)[-_ ]?\d+")
_NO_INNER_CLASS = re.compile(r"(subject|case|part)[-_ ]?\d+|\d+x")
_RENDITION = re.compile(r"colou?r|gr[ae]y(scale)?|segmented|raw|originals?|augmented|resized|rois?")


def refuse_unlikely_roles(
    listing: Listing, roles: list[str], levels: Mapping[Folder, Folder]
) -> None:
    """`levels` holds, for each folder in use, the levels that `roles` speaks of."""
    facts = [dict(zip(roles, map(folded, each), strict=False)) for each in levels.values()]
    clients, classes = (sorted({f[r] for f in facts if r in f}) for r in ("client", "class"))
    root, inferred = listing.root, "/".join(roles)
    above = "*/" * roles.index("client" if clients else "class")

    masks = [name for name in classes if clients and MASK_FOLDER.fullmatch(name)]
    if any("mask" in name for name in classes if name not in masks):  # As `no_mask` is.
        masks = []
    if (folder := likely_mask_folder(listing)) in levels or masks:
        raise InputError(
            f"In {root}, folders such as {masks[0] if masks else '/'.join(folder or ())!r} seem to "
            f"hold masks. Move them away, or give --layout={inferred} to use them as images."
        )
    are_odd = all(map(_NO_CLASS.fullmatch, classes))
    if clients:
        are_odd |= any(map(IMAGE_FOLDER.fullmatch, classes))
        are_odd |= all(map(_NO_INNER_CLASS.fullmatch, classes))
        are_odd |= all(map(_RENDITION.fullmatch, classes))
    if are_odd:
        others = f"{above}class/patient, {above}class/* or " * bool(clients)
        raise InputError(
            f"In {root}, {listed(classes[:3])} do not look like classes. "
            f"Give --labels, or --layout={others}{inferred}."
        )
    if clients and all(map(_RENDITION.fullmatch, clients)):
        raise InputError(
            f"In {root}, {listed(clients)} seem to be versions of the same images. "
            f"Give one of those folders as --dataset, or --layout={inferred} if they are clients."
        )
