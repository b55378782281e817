"""Asks the sites what data they hold before the first round, and checks that it is compatible."""

import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lct_tf.backends.sites.client_manager import ClientManager
from lct_tf.backends.sites.local_data import BIT_DEPTHS
from lct_tf.backends.sites.messages import BY_CONSENT, DESCRIBE, Payload
from lct_tf.data import limits
from lct_tf.data.partitions import Partition
from lct_tf.errors import InputError, RunError
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)

_LARGEST_SIDE = 512


class Handshake(NamedTuple):
    partition: Partition  # Its rows stand for images that are not here.
    image_shape: tuple[int, int, int]
    notes: tuple[str, ...]  # Warnings for the report.
    withheld: dict[str, list[str]]  # By task, the sites that have not consented to it.
    bit_depths: tuple[int, ...]  # The depths at which the sites read their 16-bit images.


def shake_hands(
    manager: ClientManager,
    class_names: Sequence[str],
    terms: Mapping[str, Any],
    took_part: Mapping[str, Any],
) -> Handshake:
    """Waits until every site that is still admitted has described data that fits.

    Each site is told, from `took_part`, which of the earlier runs in `terms` it was in.
    """
    payloads = {
        site: Payload(DESCRIBE.name, {**terms, "took_part": took_part.get(site, {})})
        for site in manager.link.sites
    }
    sizes = {"image_shape": 3, "class_counts": len(class_names), "held_out": 2}
    like = {name: np.zeros(size, np.int64) for name, size in sizes.items()}
    like |= {"is_permitted": np.zeros(len(BY_CONSENT), bool)}
    like |= {"image_depths": np.zeros(len(BIT_DEPTHS), bool)}
    like |= {"has_forgotten": np.array(False)} if terms.get("earlier_runs") else {}
    until = time.monotonic() + manager.settings.patience
    found: dict[str, Arrays] = {}
    asked: dict[str, str] = {}  # The process that answered for each site. A new one is asked again.

    def is_missing(site: str) -> bool:
        return site not in found or asked[site] != manager.link.auth.nodes[site].process

    while missing := list(filter(is_missing, manager.admitted())):
        if (left := until - time.monotonic()) <= 0:
            raise RunError(
                f"Nothing was trained, for want of {', '.join(missing)}. Wait with a longer "
                "--patience, or go on without, by --sites or --revoke."
            )
        if come := set(missing) & set(manager.present()):
            asked |= {site: manager.link.auth.nodes[site].process for site in come}
            found = {site: each for site, each in found.items() if site not in come}
            found |= manager.ask({site: payloads[site] for site in come}, like, 0, _fault, left)
        time.sleep(0.5 if come - found.keys() else 0.05)
    found = {site: found[site] for site in manager.admitted()}
    if len(found) < 2:
        raise InputError("Fewer than two sites are left. Invite one again with --invite.")
    shapes = {site: each["image_shape"].tolist() for site, each in found.items()}
    if len({(height, width) for height, width, _ in shapes.values()}) > 1:
        listed = ", ".join(f"{site} {shape[0]}x{shape[1]}" for site, shape in shapes.items())
        raise InputError(
            f"The sites' images differ in size: {listed}. Start the coordinator again with an "
            "--image_size for all."
        )
    withheld = {
        task: [site for site, each in found.items() if not each["is_permitted"][n]]
        for n, task in enumerate(BY_CONSENT)
    }
    depths = BIT_DEPTHS[np.any([each["image_depths"] for each in found.values()], axis=0)]
    partition, shape = _partition(found, class_names), tuple(max(shapes.values()))
    return Handshake(partition, shape, _notes(found), withheld, tuple(depths.tolist()))


def _notes(found: Mapping[str, Arrays]) -> tuple[str, ...]:
    if not (forgetful := [site for site, each in found.items() if each.get("has_forgotten")]):
        return ()
    note = (
        f"The splits of the earlier run are not known at {', '.join(forgetful)}, so some test "
        "images there may have been trained on, which flatters the scores."
    )
    _log.warning("%s", note)
    return (note,)


def _fault(_: str, described: Arrays) -> str | None:
    *sides, channels = described["image_shape"]
    counts = np.concatenate([described["class_counts"], described["held_out"]])
    if channels not in (1, 3) or not 0 < min(sides) <= max(sides) <= _LARGEST_SIDE:
        return "reports an absurd size of image"
    if counts.min() < 0 or not 0 < counts.sum(dtype=float) <= limits.EXAMPLES.most:
        return "reports an absurd number of images"
    return None if described["class_counts"].any() else "has no training images"


def _partition(found: Mapping[str, Arrays], class_names: Sequence[str]) -> Partition:
    counts = np.stack([each["class_counts"] for each in found.values()])
    validation, test = np.sum([each["held_out"] for each in found.values()], axis=0)
    for position in np.flatnonzero(counts.sum(axis=0) == 0):
        _log.warning("No site has a training image of the class %r.", class_names[position])
    if np.count_nonzero(counts.sum(axis=0)) < 2 or not test:
        raise InputError("The sites together need training images of two classes, and test images.")
    return Partition.of_counts(list(found), counts, validation, test)
