"""A clinic with a marker in every name, and searches for that marker and for open files."""

import base64
import contextlib
import csv
import gzip
import hashlib
import io
import json
import os
import re
import zipfile

import numpy as np
from PIL import Image

MARKER = "ZQXJKVW"
MODEL = """
import keras

def build(shape, classes):
    pixels = keras.Input(shape)
    flat = keras.layers.Flatten()(keras.layers.Rescaling(1 / 255)(pixels))
    return keras.Model(pixels, keras.layers.Dense(classes, name="head")(flat))
"""
# What a run may let others read. Any other file that it writes has to be its owner's alone.
_SHAREABLE = re.compile(
    r"(teacher/|held_out/\d+/)?(copies/|checkpoints/)?"
    r"((config|result|scores|exports|personal_scores|privacy|rule_options)\.json|(metrics|personal)\.jsonl"
    r"|(partition|round-\d+|best|frozen-\w+)\.npz|(scores_by_\w+|personal\w*)\.csv"
    r"|report\.html|model_card\.md|model_\w+\.(tflite|golden\.json)|tensorboard/events.*)(\.gz)?"
)
_OPEN_FOLDERS = re.compile(
    r"(teacher|held_out(/\d+)?)|((teacher|held_out/\d+)/)?(copies|checkpoints|tensorboard)"
)


def write_clinic(parent, patients=range(16)):
    """Writes six scans a patient, with all that makes a run warn: copies in two splits and of two
    classes, a black and a blank scan, a broken file and a missing one."""
    root, rows = parent / f"{MARKER}-ward" / "scans", []
    for patient in patients:
        (root / (name := f"{MARKER}{patient}")).mkdir(parents=True)
        split = ("train", "train", "val", "test")[patient % 4]
        for number in range(6):
            is_copy = number == 5 and patient in patients[:8]
            random = np.random.RandomState(0 if is_copy else 6 * patient + number + 1)
            image = random.randint(60, 120, (8, 8), np.uint8)
            image[:4] += np.uint8(100 * (number % 2))
            Image.fromarray(image).save(root / (file := f"{name}/{name}_{number}.png"))
            is_ill = number % 2 and (patient, number) != (patients[1], 5)
            rows.append((file, "ill" if is_ill else "well", name, split, "ab"[patient // 4 % 2]))
    for row, shade in (rows[0], 0), (rows[2], 200):
        Image.new("L", (8, 8), shade).save(root / row[0])
    (root / rows[7][0]).write_bytes(b"\x89PNG broken")
    (root / rows[8][0]).unlink()
    with (sheet := root / f"{MARKER}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("file", "label", "patient", "split", "site"), *rows])
    return {"dataset": root, "labels": sheet}


def write_model(folder):
    (folder / "linear.py").write_text(MODEL)
    return f"{folder}/linear.py:build"


def marked_files(folder, private=("local",)):
    """Lists the files outside `private` that have the marker, in their names or anywhere inside."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(
        str(path)
        for path in paths
        if path.parts[0] not in private
        and (MARKER in str(path) or has_marker((folder / path).read_bytes()))
    )


def has_marker(content):
    if any(MARKER.encode(code) in content for code in ("utf-8", "utf-32-le")):
        return True
    inner = [base64.b64decode(each) for each in re.findall(rb"base64,([\w+/]+=*)", content)]
    if content.startswith(b"\x1f\x8b"):
        return has_marker(gzip.decompress(content))
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
        inner += map(archive.read, archive.namelist())
    return any(map(has_marker, inner))


def files_with_digest(folder, site, patient):
    """Lists the files from which whoever guesses this patient's id learns that it was there."""
    digest = hashlib.sha256(json.dumps([site, patient]).casefold().encode()).digest()[:8]
    found = (path for path in folder.rglob("*.npz") if digest in path.read_bytes())
    return sorted(str(path.relative_to(folder)) for path in found)


def open_to_others(folder, is_run=True):
    """Lists what others have any right to, apart from what a run shares."""
    found = []
    for path in folder.rglob("*"):
        allowed = _OPEN_FOLDERS if path.is_dir() else _SHAREABLE
        name = str(path.relative_to(folder))
        if path.stat().st_mode & 0o077 and not (is_run and allowed.fullmatch(name)):
            found.append(name)
    return sorted(found)


@contextlib.contextmanager
def usual_umask():
    before = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(before)
