"""Show what a dataset and its partition hold, and draw a contact sheet."""

from typing import Any

import lct_tf
from lct_tf.settings import DATA_OPTIONS

from .command import Command, path_flag
from .text import listing, table

_NOTES = """\
  lct data --dataset=digits --clients=10 --beta=0.1"""

_ROLES = "label", "client", "patient", "split"
_MOST_CLIENTS = 20
_MOST_CLASSES = 12


def describe(data: dict[str, Any]) -> str:
    sizes, classes = data["client_sizes"], data["class_names"]
    clients = list(zip(data["client_names"], sizes, data["client_class_counts"], strict=True))
    rows = [*clients[:_MOST_CLIENTS], ("All", data["train_examples"], data["class_counts"])]
    lines = [
        f"{data['train_examples']:,} training, {data['val_examples']:,} validation and "
        f"{data['test_examples']:,} test images of {'x'.join(map(str, data['image_shape']))} "
        f"in {len(classes):,} classes.",
        f"{len(sizes):,} clients hold {min(sizes):,} to {max(sizes):,} images each; "
        f"label skew (KS) {data['ks_statistic']:.2f}.",
        "",
        table(
            [("Client", "Images", *classes[:_MOST_CLASSES])]
            + [(name, size, *counts[:_MOST_CLASSES]) for name, size, counts in rows]
        ),
    ]
    if len(sizes) > _MOST_CLIENTS or len(classes) > _MOST_CLASSES:
        lines.append("Only the first clients and classes are shown; --json gives all.")
    if data["sheet"]:
        sources = [(role, data["sources"].get(role, "nothing, so it is blank")) for role in _ROLES]
        lines += ["", listing([("Column", "From"), *sources]), ""]
        lines.append(
            f"--labels={data['sheet']} reads that table back, with no other flag about labels."
        )
    return "\n".join([*lines, "", f"Contact sheet: {data['contact_sheet']}"])


COMMAND = Command(
    "data",
    __doc__,
    [
        *DATA_OPTIONS,
        path_flag("save", "Output", "Also write what was read to this npz file."),
        path_flag(
            "save_sheet",
            "Output",
            "Write the table of images as CSV, to mend it and give it as --labels.",
        ),
        path_flag("save_partition", "Output", "Write the partition as JSON, for --partition_file."),
        path_flag(
            "contact_sheet", "Output", "Draw sample images to this PNG file instead of the cache."
        ),
    ],
    notes=_NOTES,
    operand_flag="dataset",
    common="dataset labels image_size layout partition clients beta save save_sheet json",
    call=lambda **flags: lct_tf.describe_data(**flags),
    describe=describe,
)

if __name__ == "__main__":
    COMMAND.run()
