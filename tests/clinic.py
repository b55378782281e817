"""A made-up clinic of two classes, with patients, sites, sex and age, and a model for it."""

import csv

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

SITES = "a", "b", "c"
MODEL = """
import keras
from lct_tf.layers import SeqPool

def build(shape, classes):
    pixels = keras.Input(shape)
    maps = keras.layers.Conv2D(12, 5, 2, "same", activation="relu", name="conv")(pixels / 128 - 1)
    pooled = SeqPool(name="pool")(keras.layers.Reshape((16, 12))(maps))
    return keras.Model(pixels, keras.layers.Dense(classes, name="head")(pooled))
"""
TRAINING = {"rounds": 3, "algorithm": "fedavgm", "local_epochs": 2, "learning_rate": 0.1}
TRAINING |= {"min_sensitivity": 0.9}


def write_scans(folder, numbers):
    """Writes `folder`, a sheet of it beside it, and one for each site. Odd digits are ill."""
    digits, rows = load_digits(), []
    folder.mkdir(parents=True)
    for number in numbers:
        digit, file = digits.target[number], f"SCAN-{number}.png"
        Image.fromarray(np.uint8(digits.images[number] * 15)).save(folder / file)
        person = np.random.RandomState(patient := number // 40 * 10 + digit)
        split = person.choice(["train", "val", "test"], p=[0.5, 0.2, 0.3])
        facts = person.choice(["F", "M"]), person.randint(1, 95), person.choice(SITES)
        rows.append((file, ("normal", "ill")[digit % 2], f"PATIENT-{patient}", split, *facts))
    headings = "file", "label", "patient", "split", "sex", "age", "site"
    for site in "", *SITES:
        with folder.with_name(f"{folder.name}{site}.csv").open("w", newline="") as sheet:
            csv.writer(sheet).writerows([headings, *(row for row in rows if site in ("", row[-1]))])
    return {"dataset": folder, "labels": folder.with_suffix(".csv")}


def write_model(folder):
    (folder / "pooled.py").write_text(MODEL)
    return f"{folder}/pooled.py:build"


def write_strangers(folder):
    """Writes pictures of noise, which are unlike any digit."""
    folder.mkdir()
    for number, image in enumerate(np.random.RandomState(0).randint(256, size=(5, 8, 8, 3))):
        Image.fromarray(np.uint8(image)).save(folder / f"{number}.png")
    return sorted(folder.iterdir())


def telling_pictures(run, scratch):
    """Picks files of which `run` is sure, and unsure, and where its threshold decides."""
    import lct_tf

    said = lct_tf.predict(run / "model_int8.tflite", run.with_name("scans"))
    kinds = (
        lambda each: not each["unsure"] and each["confidence"] > 0.8,
        lambda each: 0.35 < each["confidence"] < 0.49 and each["unsure"] == ["low confidence"],
    )
    files = [min(filter(kind, said), key=lambda e: -e["confidence"])["file"] for kind in kinds]
    return [*files, write_strangers(scratch / "strangers")[0]]
