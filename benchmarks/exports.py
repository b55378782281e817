"""How close each recipe's int8 file is to its float form, and whether it doubts strange pictures.

    python -m benchmarks.exports --pneumonia=pneumoniamnist.npz --flowers=flowers_all \
        --fashion=fashion-mnist --backbone=mobilenet_v1_0.25_128_quant.tflite

The paper's recipe is cut to 10 rounds, and Fashion-MNIST to 5,000 images a split.
Finished runs in --out are kept.
"""

from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from PIL import Image

import lct_tf
from benchmarks.strangers import KINDS, write_strangers
from lct_tf.data.loading import load_dataset
from lct_tf.export.interpreter import PhoneModel
from lct_tf.runs.folder import RunFolder

_PNEUMONIA = flags.DEFINE_string("pneumonia", None, "PneumoniaMNIST.", required=True)
_FLOWERS = flags.DEFINE_string("flowers", None, "A folder for each flower.", required=True)
_FASHION = flags.DEFINE_string("fashion", None, "Fashion-MNIST's folder.", required=True)
_BACKBONE = flags.DEFINE_string("backbone", "tiny", "The pre-trained MobileNet.")
_ONLY = flags.DEFINE_string("only", "", "Runs the cases whose name has this in it.")
_SEED = flags.DEFINE_integer("seed", 0, "Of the runs and the strange pictures.")
_OUT = flags.DEFINE_string("out", "runs/exports", "Holds the data and the runs.")

_STRANGERS = 100  # Of each kind.


def write_scans(folder: Path, rows: range) -> Path:
    """Saves some of PneumoniaMNIST's training images as a clinic would have them."""
    with np.load(_PNEUMONIA.value) as stored:
        images, labels = stored["train_images"], stored["train_labels"][:, 0]
    for row in () if folder.exists() else rows:
        (own := folder / ("normal", "pneumonia")[labels[row]]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[row]).save(own / f"{row}.png")
    return folder


def cases(out: Path) -> dict[str, dict[str, Any]]:
    if not (fashion := out / "fashion.npz").exists():
        lct_tf.describe_data(
            dataset=_FASHION.value, most_images=5000, confidence_images=0, save=fashion
        )
    data = {
        "700 scans": {"dataset": write_scans(out / "scans", range(700))},
        "702 other scans": {"dataset": write_scans(out / "other scans", range(700, 1402))},
        "flowers": {"dataset": _FLOWERS.value},
        "Fashion-MNIST": {"dataset": fashion},
    }
    photos = {"recipe": "photos", "backbone": _BACKBONE.value}
    recipes: dict[str, dict[str, Any]] = {
        "fast": {"recipe": "fast"},
        "fast-1": {"recipe": "fast-1"},
        "paper": {"recipe": "paper", "rounds": 10},
        "photos": photos,
        "frozen": photos | {"head_only": True},
        "private": photos | {"epsilon": 4},
    }
    return {f"{d}, {r}": data[d] | recipes[r] for d in data for r in recipes}


def measure(folder: RunFolder, strangers: Path) -> list[str]:
    """Runs both files on the test images here, and takes no figure from the export's own check."""
    dataset, rows = load_dataset(folder.config().settings.data), folder.partition().test
    images, labels = dataset.image_file.map()[rows], dataset.labels[rows]
    files = [folder.exported_file(form).read_bytes() for form in ("float32", "int8")]
    said = [PhoneModel(content).answers(images) for content in files]
    doubts = [lct_tf.predict(folder.model_file, [strangers / kind.__name__]) for kind in KINDS]
    int8 = folder.exports()["int8"]
    return [
        f"{len(rows):,}",
        "; ".join(f"{100 * np.mean(each.chosen == labels):.1f}" for each in said),
        "; ".join(f"{100 * each.unsure[:, 1].mean():.1f}" for each in said),
        "; ".join(f"{100 * np.mean([bool(e['unsure']) for e in kind]):.0f}" for kind in doubts),
        str(int8["int8_layers"]),
        f"{int8['bytes'] / 1000:.0f}",
    ]


def main(_: list[str]) -> None:
    out = Path(_OUT.value).resolve() / f"seed-{_SEED.value}"
    write_strangers(out / "strangers", _STRANGERS, _SEED.value)
    print(
        "| Run | Test images | Accuracy | Unfamiliar | Blank; text; noise | Layers in int8 | kB |"
    )
    for name, options in cases(out).items():
        if _ONLY.value in name:
            usual = {"seed": _SEED.value, "format": "float32", "progress": False}
            result = lct_tf.federate(**options, **usual, engine="direct", out=out / name)
            cells = measure(RunFolder(result.folder), out / "strangers")
            print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    app.run(main)
