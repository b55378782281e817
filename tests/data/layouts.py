"""Random datasets whose truth lies in their pixels, and every way in which people lay one out."""

import csv
import json
import shutil
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

import numpy as np
from PIL import Image

CLASSES = (
    ("cat", "dog", "bird"),
    ("benign", "malignant"),
    ("0", "1", "2", "3"),
    ("Große Kirsche", "猫", "no tumor"),
    ("AnnualCrop", "Forest", "River", "SeaLake"),
)
SITES = ("north", "south", "St Mary"), ("site_1", "site_2"), ("hospitalA", "hospitalB")
SPLITS = "train", "val", "test"


class Row(NamedTuple):
    number: int
    name: str
    label: str
    client: str
    patient: str
    split: str

    def pixels(self):
        image = np.random.RandomState(self.number).randint(256, size=(8, 8, 3)).astype(np.uint8)
        image[0, 0, 0] = self.number
        return image


def random_rows(random):
    """Each patient has a few images, of one class, one site and one split."""
    classes, sites = random.choice(CLASSES), random.choice(SITES)
    naming = random.choice(["img_{:03}", "{}", "ISIC_{:07}", "scan {}"])
    numbers, rows = random.sample(range(250), 250), []
    splits = random.choice([("train", "train", "test"), ("train", "train", "val", "test")])
    cells = [(c, site, split) for c in classes for site in sites for split in splits]
    for patient, (label, site, split) in enumerate(cells):
        for number in (numbers.pop() for _ in range(random.randint(2, 3))):
            name = naming.format(number) + ".png"
            rows.append(Row(number, name, label, site, f"patient{patient:03}", split))
    return random.sample(rows, len(rows))


def pictures(root, rows, path):
    for row in rows:
        (file := root / path.format(**row._asdict())).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(row.pixels()).save(file)


def sheet(path, rows, random, /, **columns):
    """`columns` gives, by heading, the pattern of each cell."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=random.choice(",;\t"))
        writer.writerow(columns)
        for row in rows:
            writer.writerow(
                n(row) if callable(n) else n.format(**row._asdict()) for n in columns.values()
            )


def by(rows, role):
    return {
        cell: [r for r in rows if getattr(r, role) == cell]
        for cell in sorted({getattr(r, role) for r in rows})
    }.items()


def folders(root, rows, random):
    path = random.choice(
        [
            "{label}/{name}",
            "{split}/{label}/{name}",
            "{client}/{label}/{name}",
            "{client}/{split}/{label}/{name}",
            "{split}/{client}/{label}/{name}",
            "{label}/{patient}/{name}",
            "{patient}/{label}/{name}",
            "{split}/{label}/{patient}/{name}",
            "data/{label}/images/{name}",
            "{label}/{patient}_{name}",
        ]
    )
    pictures(root, rows, path)
    return [role for role in ("client", "patient", "split") if f"{{{role}}}" in path]


def folders_with_unlabelled(root, rows, random):
    pictures(root, rows, "{label}/{name}")
    spare = [Row(n, f"new{n}.png", "", "", "", "") for n in range(250, 255)]
    pictures(root, spare, random.choice(["no_label", "Unlabeled", "unlabelled"]) + "/{name}")
    return []


def one_sheet(root, rows, random):
    pictures(root, rows, random.choice(["{name}", "images/{name}", "{label}/{name}"]))
    roles = [role for role in ("client", "patient", "split") if random.random() < 0.5]
    headings = {"client": "hospital", "patient": "patient_id", "split": "split"}
    columns = {random.choice(["file", "image_id", "filename"]): "{name}"}
    columns |= {random.choice(["label", "dx", "class"]): "{label}"}
    sheet(
        root / "metadata.csv", rows, random, **columns, **{headings[n]: f"{{{n}}}" for n in roles}
    )
    return roles


def parts_and_a_sheet(root, rows, random):
    for part in 1, 2:
        pictures(root, rows[part - 1 :: 2], f"imgs_part_{part}/{{name}}")
    heading = random.choice(["diagnostic", "Befund"])
    sheet(
        root / "meta.csv",
        rows,
        random,
        img_id="{name}",
        patient_id="{patient}",
        **{heading: "{label}"},
    )
    return ["patient"]


def patients_folders_and_a_sheet(root, rows, random):
    pictures(root, rows, "{patient}/{name}")
    sheet(root / "labels.csv", rows, random, path="{patient}/{name}", label="{label}")
    return ["patient"]


def sheet_for_each_site(root, rows, random):
    pictures(root, rows, random.choice(["{client}/{name}", "{client}/images/{name}"]))
    for client, own in by(rows, "client"):
        sheet(root / client / "labels.csv", own, random, file="{name}", label="{label}")
    return ["client"]


def sheet_for_each_split(root, rows, random):
    pictures(root, rows, random.choice(["images/{name}", "{split}/{name}"]))
    for split, own in by(rows, "split"):
        client = {"site": "{client}"} if split == "train" else {}
        sheet(root / f"{split}.csv", own, random, file="{name}", label="{label}", **client)
    return ["split", "client in train"]


def split_lists(root, rows, random):
    pictures(root, rows, "images/{label}/{name}")
    form = random.choice(["{label}/{name}", "images/{label}/{name}", "{name}"])
    for split, own in by(rows, "split"):
        (path := root / "meta" / f"{split}.txt").parent.mkdir(exist_ok=True)
        path.write_text("".join(form.format(**row._asdict()) + "\n" for row in own), "utf-8")
    return ["split"]


def split_sheet(root, rows, random):
    pictures(root, rows, "{label}/{name}")
    first = random.choice([None, 0, 1])
    coded = "{split}" if first is None else lambda row: SPLITS.index(row.split) + first
    sheet(root / "splits.csv", rows, random, image="{label}/{name}", partition=coded)
    return ["split"]


def one_hot(root, rows, random):
    pictures(root, rows, "images/{name}")
    marks = {f"{c}": lambda row, c=c: int(row.label == c) for c, _ in by(rows, "label")}
    sheet(root / "truth.csv", rows, random, image="{name}", **marks)
    return []


def labels_in_names(root, rows, random):
    pictures(root, rows, random.choice(["{label}_{number}.png", "images/{label}.{number}.png"]))
    return []


def label_studio(root, rows, random):
    pictures(root, rows, "images/{name}")
    tasks = []
    for row in rows:
        result = {"type": "choices", "from_name": "choice", "value": {"choices": [row.label]}}
        data = {"image": f"/data/upload/3/{random.randbytes(4).hex()}-{row.name}"}
        tasks.append({"id": len(tasks), "data": data, "annotations": [{"result": [result]}]})
    (root / "project-3.json").write_text(json.dumps(tasks))
    return []


def coco(root, rows, random):
    pictures(root, rows, "{split}/{name}")
    ids = {label: 7 * n + 1 for n, (label, _) in enumerate(by(rows, "label"))}
    for split, own in by(rows, "split"):
        whole = {
            "images": [{"id": n, "file_name": r.name, "width": 8} for n, r in enumerate(own)],
            "annotations": [
                {"image_id": n, "category_id": ids[r.label]} for n, r in enumerate(own)
            ],
            "categories": [{"id": number, "name": name} for name, number in ids.items()],
        }
        (root / split / "_annotations.coco.json").write_text(json.dumps(whole))
    return ["split"]


def cvat(root, rows, random):
    pictures(root, rows, "images/{name}")
    images = (
        f"<image name={quoteattr(r.name)} subset='{r.split}'><tag label='{r.label}'/></image>"
        for r in rows
    )
    text = f"<?xml version='1.0'?><annotations>{''.join(images)}</annotations>"
    (root / "annotations.xml").write_text(text, "utf-8")
    return ["split"]


def edge_impulse(root, rows, random):
    category = {"train": "training", "val": "validation", "test": "testing"}
    pictures(root, rows, "{name}")
    listed = [
        {
            "path": r.name,
            "category": category[r.split],
            "label": {"type": "label", "label": r.label},
        }
        for r in rows
    ]
    (root / "info.labels").write_text(json.dumps({"version": 1, "files": listed}))
    return ["split"]


def other_json(root, rows, random):
    pictures(root, rows, "images/{name}")
    forms = (
        {row.name: row.label for row in rows},
        [{"image": row.name, "label": row.label} for row in rows],
        {label: [row.name for row in own] for label, own in by(rows, "label")},
        {"labels": [[row.name, row.label] for row in rows]},
    )
    (root / "labels.json").write_text(json.dumps(random.choice(forms)))
    return []


def npz_files(root, rows, random):
    root.mkdir()
    for name, own in by(rows, role := random.choice(["split", "client"])):
        images, labels = [row.pixels() for row in own], [row.label for row in own]
        np.savez(root / f"{name}.npz", images=images, labels=labels)
    return [role]


LAYOUTS = (
    *(folders, folders_with_unlabelled, one_sheet, parts_and_a_sheet, patients_folders_and_a_sheet),
    *(sheet_for_each_site, sheet_for_each_split, split_lists, split_sheet, one_hot),
    *(labels_in_names, label_studio, coco, cvat, edge_impulse, other_json, npz_files),
)


def zipped(root):
    return shutil.make_archive(root, "zip", root.parent, root.name)
