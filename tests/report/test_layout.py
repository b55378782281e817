import shutil
from pathlib import Path

import numpy as np
import pytest

import lct_tf
from lct_tf.report.page import write_evaluation
from lct_tf.runs.folder import RunFolder
from tests.phones.browser import chromium, needs_browser
from tests.report.made_up import rule_with, scores_of

pytestmark = needs_browser

_STORED_RUN = Path(__file__).parents[1] / "release/recorded/c28a4a9/runs/finished"
_TEXT_SIZES = """() => [...document.querySelectorAll("svg text")].map((text) => {
    const {a, b} = text.getScreenCTM();
    return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
})"""


@pytest.fixture
def pages(tmp_path):
    paths = [lct_tf.report_run(shutil.copytree(_STORED_RUN, tmp_path / "run"))]
    for classes, rule in (2, rule_with(specificity=0.95)), (10, None), (100, None):
        names = [f"A class with a long name, {n}" for n in range(classes)] if classes > 2 else None
        confusion = 1000 // classes * np.eye(classes, dtype=int) + np.eye(classes, k=1, dtype=int)
        (folder := RunFolder(tmp_path / str(classes))).path.mkdir()
        write_evaluation(folder, "Scans", scores_of(confusion, rule, names=names))
        paths.append(folder.report_file)
    return paths


def test_the_text_of_every_plot_is_legible_on_a_phone_and_on_a_desk(pages):
    with chromium() as browser:
        tab = browser.new_page()
        for path in pages:
            tab.goto(path.as_uri())
            for width in 390, 1000:
                tab.set_viewport_size({"width": width, "height": 800})
                sizes = tab.evaluate(_TEXT_SIZES)
                assert 10 <= min(sizes) <= max(sizes) <= 16, (path, width)
                assert tab.evaluate("document.documentElement.scrollWidth") <= width
