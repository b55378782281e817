"""The JSON and XML that labelling tools export, as records that stand for a sheet's rows."""

import collections
import json
import re
import string
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any
from xml.etree import ElementTree

from lct_tf.data.pictures.cells import CLIENT, label_in, split_of
from lct_tf.data.pictures.header import KEY, is_label_heading

Record = dict[str, Any]
NamesFile = Callable[[str], object]  # Tells whether a text names one of the images.
_TRIED = 300
_NEXT = re.compile(r"\S")


def from_xml(text: str) -> Iterator[Record]:
    """Reads CVAT's format for images. An image's tags are its classes, or else its shapes'."""
    root = ElementTree.fromstring(text)
    labels = {each.get("label") for each in root.iterfind(".//image/*[@label]")}
    values = {(each.get("name"), each.text) for each in root.iterfind(".//image/*/attribute")}
    # Under one label for all, the class may be an attribute that varies.
    heading = "tag" if len(labels) == 1 and len(dict(values)) < len(values) else "label"
    for image in root.iter("image"):
        marks = image.findall("tag") or image.findall("*[@label]")
        attributes = {str(each.get("name")): each.text for mark in marks for each in mark}
        own = {"file": image.get("name"), "split": image.get("subset")}
        yield attributes | own | {heading: [each.get("label") for each in marks]}


def from_json(text: str, names_file: NamesFile) -> Iterable[Record]:
    """Reads one JSON value, or several in a row as JSON Lines has them."""
    values, decoder, end = [], json.JSONDecoder(object_pairs_hook=_without_repeats), 0
    while start := _NEXT.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        values.append(value)
    whole = values[0] if len(values) == 1 else values
    first = whole[0] if isinstance(whole, list) and whole else whole
    keys = set(first) if isinstance(first, dict) else set()
    if "data" in keys and keys & {"annotations", "completions"}:
        return _label_studio(whole if isinstance(whole, list) else [whole])
    if isinstance(whole, dict) and keys >= {"images", "annotations", "categories"}:
        return _coco(whole)
    if (
        isinstance(whole, dict)
        and keys >= {"version", "files"}
        and _is_edge_impulse(whole["files"])
    ):
        return map(_edge_impulse, whole["files"])
    return _listed(whole, names_file) or _listed(values, names_file)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    for key, value in pairs if len(record) < len(pairs) else ():
        if record[key] != value:
            raise ValueError(f"it has {key!r} twice, with different values")
    return record


def _label_studio(tasks: list[Record]) -> Iterator[Record]:
    """Gives a record for each annotator's answer. A model's predictions are not labels."""
    records = []
    for task in tasks:
        answers = task.get("annotations") or task.get("completions") or []
        for answer in [each for each in answers if not each.get("was_cancelled")] or [{}]:
            said: dict[str, list[str]] = collections.defaultdict(list)
            for result in answer.get("result") or []:
                for kind, names in (result.get("value") or {}).items():
                    if kind == "taxonomy":
                        said[result["from_name"]] += map("/".join, names)
                    elif kind == "choices" or kind.endswith("labels"):
                        said[result["from_name"]] += names
            records.append((task["data"], said))
    is_one = len({name for _, said in records for name in said}) < 2
    for data, said in records:
        # A label that was imported with the task must not beat the annotators' own.
        own = {f"data.{key}" if is_label_heading(key) else key: data[key] for key in data}
        yield own | ({"label": next(iter(said.values()), [])} if is_one else said)


def _coco(whole: Record) -> Iterator[Record]:
    names = {str(each["id"]): each["name"] for each in whole["categories"]}
    labels = collections.defaultdict(list)
    for each in whole["annotations"]:
        labels[str(each["image_id"])].append(names[str(each["category_id"])])
    for image in whole["images"]:
        own = {key: each for key, each in image.items() if key != "id" and "url" not in key}
        yield own | {"label": labels[str(image["id"])]}


def _is_edge_impulse(entries: Any) -> bool:
    with_paths = (each for each in entries or () if isinstance(each, dict) and "path" in each)
    return any(isinstance(n.get("label"), dict) or "boundingBoxes" in n for n in with_paths)


def _edge_impulse(entry: Record) -> Record:
    boxes = [box["label"] for box in entry.get("boundingBoxes") or []]
    label = boxes or (entry.get("label") or {}).get("label")
    own = {"file": entry["path"], "label": label, "split": entry.get("category")}
    return (entry.get("metadata") or {}) | own


def _listed(value: Any, names_file: NamesFile) -> list[Record]:
    """Finds files with their labels in any other JSON: in lists, as keys, or in columns."""
    if isinstance(value, list):
        records = list(map(_as_record, value))
        return records if any(_has_file(each, names_file) for each in records[:_TRIED]) else []
    if not isinstance(value, dict):
        return []
    keys, parts = list(value), list(value.values())
    if any(_has_file(each, names_file) for each in parts[:_TRIED]) and all(
        map(str.isdecimal, keys)
    ):
        return _listed(parts, names_file)  # The keys are the numbers of rows.
    found = {key: records for key in keys if (records := _listed(value[key], names_file))}
    if not found and any(map(names_file, keys[:_TRIED])):
        heading = _heading_for({str(each) for each in parts if not isinstance(each, dict)})
        return [
            {"file": key} | (each if isinstance(each, dict) else {heading: each})
            for key, each in value.items()
        ]
    columns = [[*each.values()] if isinstance(each, dict) else each for each in parts]
    if len(found) < len(keys) and _are_columns(columns):
        rows = [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
        if records := _listed(rows, names_file):
            return records
    classes = dict(enumerate(value["classes"])) if isinstance(value.get("classes"), list) else {}
    heading = _heading_for(found)
    for key, records in found.items():
        for record in records:
            if heading != "label":
                record.setdefault(heading, key)
            elif split_of(key) and any(map(split_of, set(found) - {key})):
                record.setdefault("split", key)
            elif len(found) > 1 and len(record.keys() - {"split", "client"}) == 1:
                record["label"] = key
            elif len(found) > 1 and key not in map(str, record.values()):
                record[KEY] = key
            if type(label := record.get("label")) is int:  # As FiftyOne numbers them.
                record["label"] = classes.get(label, label)
    return [record for records in found.values() for record in records]


def _heading_for(names: Collection[str]) -> str:
    if all(map(split_of, names)):
        return "split"
    return "client" if len(names) > 1 and all(map(CLIENT.search, names)) else "label"


def _as_record(value: Any) -> Record:
    if isinstance(value, list):
        return dict(zip(string.ascii_uppercase, value, strict=False))
    return value if isinstance(value, dict) else {"file": value}


def _are_columns(parts: list[Any]) -> bool:
    are_plain = all(isinstance(n, list) and n and not isinstance(n[0], dict | list) for n in parts)
    return are_plain and len(set(map(len, parts))) == 1


def _has_file(record: Any, names_file: NamesFile) -> bool:
    cells = flat(record).values() if isinstance(record, dict) else ()
    return any(isinstance(cell, str) and names_file(cell) for cell in cells)


def flat(record: Record) -> Record:
    """Lifts nested values up, under their own key unless that is taken. A label stays whole."""
    found = {str(k): v for k, v in record.items() if not isinstance(v, dict) or k == "label"}
    for key, inner in record.items():
        for name, each in flat(inner).items() if str(key) not in found else ():
            name = name.rpartition("/")[2]  # Vertex AI's keys are addresses.
            found[f"{key}.{name}" if name in found else name] = each
    return found


def as_cell(value: Any) -> str:
    """Writes a JSON or Parquet value as a spreadsheet would hold it."""
    if isinstance(value, list | dict):
        return label_in(json.dumps(value, default=str))
    return "" if value is None else str(value)
