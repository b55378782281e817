import csv
import json
import re
import shutil
import statistics
from html.parser import HTMLParser
from pathlib import Path

from lct_experiments.text import describe_result

import lct_tf
from lct_tf.runs.folder import RunFolder


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_is_self_contained_and_names_stay_text(run_copy):
    names = ["<script>alert(1)</script>"[:20], "$x^$", "=1+1", "猫", *"456789"]
    config = json.loads((run_copy / "config.json").read_text())
    changed = config | {"class_names": names, "dataset_name": "<img src=x>"}
    (run_copy / "config.json").write_text(json.dumps(changed))

    page = Page(lct_tf.report_run(run_copy))

    assert page.tags.count("svg") >= 3
    assert not {"script", "img", "link"} & set(page.tags)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert set(names) <= set(page.texts)
    accuracy = json.loads((run_copy / "result.json").read_text())["test_accuracy"]
    assert f"{accuracy:.2%}" in page.texts


def test_a_run_of_an_earlier_release_is_said_to_be_scored_in_float(tmp_path):
    stored = Path(__file__).parents[1] / "release/recorded/a4309dd/runs/finished"
    folder = RunFolder(shutil.copytree(stored, tmp_path / "run"))

    page = lct_tf.report_run(folder.path).read_text()
    screen = describe_result(lct_tf.Result(folder=folder.path, **folder.result()))

    for text in page, screen:
        assert "the float model at its threshold" in text
        assert f"The int8 file has an accuracy of {folder.result()['int8_accuracy']:.2%}" in text


def test_a_run_with_a_threshold_shows_only_the_shipped_file(clinic_run):
    folder = RunFolder(clinic_run)
    with (clinic_run / "local/predictions.csv").open(encoding="utf-8-sig") as table:
        rows = list(csv.DictReader(table))
    accuracy = statistics.mean(row["true"] == row["label"] for row in rows)
    sensitivity = statistics.mean(row["label"] == "ill" for row in rows if row["true"] == "ill")
    page, card = folder.report_file.read_text(), folder.card_file.read_text()
    screen = describe_result(lct_tf.Result(folder=clinic_run, **folder.result()))

    assert f"<dt>Accuracy</dt><dd>{accuracy:.2%}" in page
    assert f"| Accuracy | {accuracy:.2%} |" in card
    assert re.search(f"Test accuracy +{accuracy:.2%}", screen)
    for text, end in (page, "<dl>"), (card, "## Use"), (screen, "\n"):
        top = text.partition(end)[0]
        assert ("Target met." if sensitivity >= 0.9 else "Target not met") in top
        assert f"Sensitivity is {sensitivity:.2%}" in top
        assert "the int8 file at its threshold" in text
        assert f"{folder.scores()['validation']['accuracy']:.2%}" in text
    assert "<h2>Threshold: " in page
    assert "Training loss by round" in page
    assert "Accuracy by round" not in page
