"""Writes the files that show or name single images: the mistakes, and every prediction."""

import base64
import io
import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from lct_tf import files
from lct_tf.data.dataset import Dataset
from lct_tf.data.names import printable
from lct_tf.data.pixels import as_image
from lct_tf.report.overwriting import move_aside_if_edited, record_written
from lct_tf.report.rendering import render
from lct_tf.report.tables import write_csv

_SHOWN, _MOST_KINDS, _MOST_CLASS_COLUMNS = 48, 96, 100
_FOR_ANSWER, _FOR_LABEL = (235, 60, 20), (20, 120, 255)

# Takes rows of the dataset, the answers and the labels, and returns what each place in each image
# adds to the answer's lead over the label, if the model can tell.
Evidence = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray | None]


def write_review(
    folder: Path,
    dataset: Dataset,
    rows: np.ndarray,
    probabilities: np.ndarray,
    chosen: np.ndarray,
    reasons: Sequence[list[str]],
    evidence: Evidence | None,
    positive: int | None = None,
) -> None:
    files.private_folder(folder)
    files.make_private(folder)
    classes, labels = np.array(dataset.class_names), dataset.labels[rows]
    names, confidences = dataset.file_names(rows.tolist()), probabilities[range(len(rows)), chosen]
    facts = {
        "site": np.array([*dataset.client_names, ""])[dataset.clients[rows]],
        "patient": np.array([*dataset.patient_names, ""])[dataset.patients[rows]],
        "group": dataset.cells("group")[rows],
    }
    columns = {"file": names} | {name: each.tolist() for name, each in facts.items() if any(each)}
    columns |= {"true": classes[labels].tolist(), "label": classes[chosen].tolist()}
    columns |= {"confidence": confidences.tolist(), "unsure": list(map(", ".join, reasons))}
    for n, name in enumerate(classes if len(classes) <= _MOST_CLASS_COLUMNS else ()):
        columns[f"p({name})"] = probabilities[:, n].tolist()
    move_aside_if_edited(table := folder / "predictions.csv")
    write_csv(table, list(columns), zip(*columns.values(), strict=True))
    record_written(table)

    kinds = _kinds_of_mistake(labels, chosen, confidences, positive)
    # The kinds take turns, so that a rare one is not crowded out by a common one.
    turns = (n for turn in itertools.zip_longest(*kinds) for n in turn if n is not None)
    shown = list(itertools.islice(turns, min(max(_SHOWN, len(kinds)), _MOST_KINDS)))
    parts = evidence(rows[shown], chosen[shown], labels[shown]) if evidence and shown else None
    images = dataset.image_file.map()
    mistakes = {
        n: {
            "picture": _embedded(as_image(images[rows[n]])),
            "heat": parts is not None and _embedded(_heat(parts[place], dataset.image_shape)),
            "file": printable(names[n]),
            "confidence": confidences[n],
            "reasons": reasons[n],
        }
        for place, n in enumerate(shown)
    }
    sections = [
        {
            "label": classes[labels[kind[0]]],
            "answer": classes[chosen[kind[0]]],
            "count": len(kind),
            "mistakes": [mistakes[n] for n in kind if n in mistakes],
        }
        for kind in kinds
    ]
    render(
        folder / "mistakes.html",
        mode=files.PRIVATE,
        title=f"Mistakes on {dataset.name}",
        images=len(rows),
        shown=len(shown),
        kinds=sections,
        has_heat=parts is not None,
    )


def _kinds_of_mistake(
    labels: np.ndarray, chosen: np.ndarray, confidences: np.ndarray, positive: int | None
) -> list[list[int]]:
    """Lists the images of each cell of the confusion matrix but the diagonal, the surest first.

    Missed positives come first, and then the commonest kinds.
    """
    cells: dict[tuple[int, int], list[int]] = {}
    for n in np.argsort(-confidences, kind="stable").tolist():
        if labels[n] != chosen[n]:
            cells.setdefault((labels[n], chosen[n]), []).append(n)
    return sorted(cells.values(), key=lambda kind: (labels[kind[0]] != positive, -len(kind)))


def _heat(parts: np.ndarray, image_shape: Sequence[int]) -> Image.Image:
    """Draws evidence as a heat map. The sign gives the colour, and the size the opacity."""
    count, aspect = len(parts), image_shape[0] / image_shape[1]
    heights = (n for n in range(1, count + 1) if count % n == 0)
    height = min(heights, key=lambda n: abs(math.log(n * n / count / aspect)))
    grid = parts.reshape(height, -1, 1) / (np.abs(parts).max() or 1)
    colours = np.where(grid > 0, _FOR_ANSWER, _FOR_LABEL)
    return Image.fromarray(np.dstack([colours, 200 * np.abs(grid)]).astype(np.uint8))


def _embedded(picture: Image.Image) -> str:
    picture.save(content := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()
