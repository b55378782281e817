import base64
import io
import re
import types

import numpy as np
import pytest
from PIL import Image

from lct_tf.federated.inference import ResidentModel
from lct_tf.models.registry import ModelSpec
from lct_tf.report.gallery import write_review
from lct_tf.settings import ModelSettings
from tests import clinic


def gallery_of(folder, labels, chosen, confidences, positive=None, evidence=None):
    count, classes = len(labels), max(*labels, *chosen) + 1
    dataset = types.SimpleNamespace(
        **{"name": "scans", "labels": np.array(labels), "image_shape": (8, 16, 1)},
        **{"client_names": [], "patient_names": [], "class_names": list(map(str, range(classes)))},
        **dict.fromkeys(("clients", "patients"), np.full(count, -1)),
        image_file=types.SimpleNamespace(map=lambda: np.zeros((count, 8, 16, 1), np.uint8)),
        file_names=lambda rows: [f"scan-{row}.png" for row in rows],
        cells=lambda role: np.full(len(labels), ""),
    )
    probabilities = np.eye(classes)[chosen] * np.array(confidences)[:, None]
    answers = probabilities, np.array(chosen), [[]] * count
    write_review(folder, dataset, np.arange(count), *answers, evidence, positive)
    return (folder / "mistakes.html").read_text()


def shown(page):
    return list(map(int, re.findall(r"scan-(\d+)\.png", page)))


def test_six_missed_cases_come_before_a_hundred_surer_false_alarms(tmp_path):
    labels, chosen = [0] * 100 + [1] * 16, [1] * 100 + [0] * 6 + [1] * 10
    page = gallery_of(tmp_path, labels, chosen, np.linspace(0.99, 0.6, 116), positive=1)

    assert shown(page) == [*range(100, 106), *range(42)]
    assert re.findall("<h2>(.*)</h2>", page) == [
        "Labelled 1, but called 0: 6",
        "Labelled 0, but called 1: 42 of 100",
    ]


def test_every_kind_of_mistake_among_ten_classes_is_shown(tmp_path):
    pairs = [(0, 1)] * 60 + [(true, said) for true in range(10) for said in range(10)]
    page = gallery_of(tmp_path, *map(list, zip(*pairs, strict=True)), np.linspace(1, 0.5, 160))

    assert sorted(pairs[n] for n in shown(page)) == sorted({(a, b) for a, b in pairs if a != b})


def test_a_table_of_predictions_with_somebodys_notes_is_kept(tmp_path):
    for _ in range(2):
        gallery_of(tmp_path, [0], [1], [0.9])
    table = tmp_path / "predictions.csv"
    assert list(tmp_path.glob("*.csv")) == [table]
    table.write_bytes(edited := table.read_bytes().rstrip() + b",checked\r\n")

    gallery_of(tmp_path, [0], [1], [0.9])

    assert (tmp_path / "predictions-1.csv").read_bytes() == edited != table.read_bytes()


def test_the_map_is_laid_out_as_the_image_is(tmp_path):
    parts = np.array([[0, 0, 0, 4, -2, 0, 0, 0]])
    page = gallery_of(tmp_path, [0], [1], [0.9], evidence=lambda *_: parts)

    [content] = re.findall(r'class="heat" src="data:image/png;base64,(.*?)"', page)
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(content))))
    red, _, blue, opacity = np.moveaxis(pixels, 2, 0)
    assert opacity.tolist() == [[0, 0, 0, 200], [100, 0, 0, 0]]
    assert red[0, 3] > blue[0, 3]
    assert red[1, 0] < blue[1, 0]


def test_with_even_pooling_the_map_still_finds_the_place(tmp_path):
    """A frozen model's SeqPool is a plain mean, so its weights say nothing."""
    resident = ResidentModel(ModelSpec(ModelSettings(clinic.write_model(tmp_path)), (8, 8, 1), 2))
    model, kernel = resident.network.model, np.zeros((5, 5, 1, 12))
    kernel[1, 1] = 1  # Each token is then the top left pixel of its place, if that is bright.
    model.get_layer("conv").set_weights([kernel, np.zeros(12)])
    model.get_layer("pool").score.set_weights([np.zeros((12, 1)), np.zeros(1)])
    model.get_layer("head").set_weights([np.tile([-1.0, 3.0], (12, 1)), np.array([16.0, 0])])
    image = np.zeros((1, 8, 8, 1), np.uint8)
    image[0, 2, 6] = 192

    [parts] = resident.evidence(image, np.array([1]), np.array([0]))

    expected = np.full((4, 4), -16 / 16)
    expected[1, 3] += 12 * 0.5 * (3 + 1) / 16
    np.testing.assert_allclose(parts, expected.ravel(), atol=1e-5)


@pytest.mark.parametrize(("name", "places"), [("lct-fast", 16), ("resnet-20", 4), ("vit-2/4", 0)])
def test_the_parts_sum_to_the_lead_or_there_is_no_map(name, places):
    resident = ResidentModel(ModelSpec(ModelSettings(name), (8, 8, 1), 3))
    images = np.random.RandomState(0).randint(256, size=(2, 8, 8, 1), dtype=np.uint8)

    parts = resident.evidence(images, np.array([2, 2]), np.array([0, 0]))

    if not places:
        assert parts is None
        return
    logits = np.asarray(resident.network.model(images.astype(np.float32)))
    assert parts.shape == (2, places)
    np.testing.assert_allclose(parts.sum(axis=1), logits[:, 2] - logits[:, 0], atol=1e-4)
