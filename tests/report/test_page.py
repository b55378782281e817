import json
from html.parser import HTMLParser

import lct_tf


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
