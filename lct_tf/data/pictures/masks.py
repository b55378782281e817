"""Leaving out the segmentation masks that come with many sets of images."""

import dataclasses
import re

from lct_tf.data.names import folded, natural_order
from lct_tf.data.pictures.listing import Folder, Listing, prefix_of, without_extension
from lct_tf.data.source import Skipped
from lct_tf.data.table import Table

IMAGE_FOLDER = re.compile(r"(jpeg|all[-_ ]?)?(images?|imgs?)")
MASK_FOLDER = re.compile(
    r"(?!(no|non|with|without)[-_ ])(.*[-_ ])?"
    r"(masks?|segs?|segmentations?(class|object)?|annotations?|trimaps?|labels?"
    r"|gt|ground[-_ ]?truths?)"
)
_WORDS = "mask|seg|segmentation|superpixels|gt|groundtruth|anno|annotation|label|trimap"
_MASK_NAME = re.compile(rf"(?<=.)[-_. ]?(?:{_WORDS})s?(?:[-_ ]?\d{{1,2}})?$|^(?:{_WORDS})[-_ ]?")
_IMAGE_NAME = re.compile(r"[-_. ](?:image|img)$|^(?:image|img)[-_ ]?")
_HINTS = ("mask", "seg", "superpixels", "gt", "groundtruth", "anno", "label", "trimap")


def without_masks(listing: Listing, table: Table) -> Listing:
    """Leaves out `masks/` beside `images/`, and `1_mask.png` beside `1.png`."""
    beside_images = {
        folder[:level]
        for folder in listing.images
        for level, name in enumerate(folder)
        if IMAGE_FOLDER.fullmatch(folded(name))
    }
    images: dict[Folder, list[str]] = {}
    left_out = []
    for folder, names in listing.images.items():
        is_mask_folder = any(
            folder[:level] in beside_images and MASK_FOLDER.fullmatch(folded(name))
            for level, name in enumerate(folder)
        )
        if folder and MASK_FOLDER.fullmatch(folded(folder[-1])):
            is_mask_folder |= _are_named_after(names, listing.images.get(folder[:-1], []))
        masks = set(names) if is_mask_folder else _masks_among(names)
        left_out += [prefix_of(folder) + name for name in sorted(masks, key=natural_order)]
        if len(masks) < len(names):
            images[folder] = [name for name in names if name not in masks] if masks else names
    table.skipped += (Skipped(file, "a mask") for file in left_out)
    _note_twins(listing := dataclasses.replace(listing, images=images), table.notes)
    return listing


def likely_mask_folder(listing: Listing) -> Folder | None:
    """Finds a folder with a name such as `masks` whose files are named after other images."""
    levels = {folded(name) for folder in listing.images for name in folder}
    suspects = set(filter(MASK_FOLDER.fullmatch, levels))
    if not suspects or any("mask" in name for name in levels - suspects):  # Face masks.
        return None
    inside = [folder for folder in listing.images if suspects.intersection(map(folded, folder))]
    others = listing.images.keys() - set(inside)
    masks = [name for folder in inside for name in listing.images[folder]]
    images = [name for folder in others for name in listing.images[folder]]
    return inside[0] if _are_named_after(masks, images) else None


def _note_twins(listing: Listing, notes: list[str]) -> None:
    """Warns where each JPEG has a PNG of the same name, which is often its mask."""
    for folder, names in listing.images.items():
        pngs = {name[:-4] for name in names if name.endswith(".png")}
        if 1 < len(pngs) < len(names):
            twins = [n for n in names if not n.endswith(".png") and without_extension(n) in pngs]
            if len(twins) >= 0.9 * (len(names) - len(pngs)):
                notes.append(
                    f"Images such as {prefix_of(folder) + min(twins)!r} have a PNG of the same "
                    "name, and both are used. If those are masks or copies, move them away."
                )
                return


def _are_named_after(masks: list[str], images: list[str]) -> bool:
    stems = {without_extension(name).lower() for name in images}
    named = (_MASK_NAME.sub("", without_extension(name).lower()) in stems for name in masks)
    return sum(named) >= 0.9 * len(masks)


def _masks_among(names: list[str]) -> set[str]:
    everything = "/".join(names).lower()
    if not any(hint in everything for hint in _HINTS):  # Spares most folders the work below.
        return set()
    stems = {name: without_extension(name).lower() for name in names}
    others = {stem for stem in stems.values() if not _MASK_NAME.search(stem)}
    others |= {_IMAGE_NAME.sub("", stem) for stem in others}
    return {
        name
        for name, stem in stems.items()
        if stem not in others and _MASK_NAME.sub("", stem, count=1) in others
    }
