"""Whole runs and their monthly updates, with `serve` and `join` on threads of this process."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import lct_tf
from lct_tf import InputError, RunError

TINY = """
import keras

def build(shape, classes):
    pixels = keras.Input(shape)
    features = keras.layers.Flatten()(keras.layers.Rescaling(1 / 255)(pixels))
    return keras.Model(pixels, keras.layers.Dense(classes, name="head")(features))
"""
SIZES = {"a": 20, "b": 30, "c": 40}


def write_images(folder, numbers):
    """Each image has its number in its first pixel. Cats are dark, and dogs are bright."""
    for number in numbers:
        pixels = np.random.RandomState(number).randint(60, size=(8, 8)) + 190 * (number % 2)
        pixels[0, 0] = number
        (inner := folder / ("cat", "dog")[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(pixels)).save(inner / f"{number}.png")


@pytest.fixture
def clinics(threads, tmp_path):
    (code := tmp_path / "tiny.py").write_text(TINY)
    threads.serving = {
        "classes": "cat,dog",
        "model": f"{code}:build",
        "rounds": 2,
        "local_epochs": 1,
    }
    threads.joining = {"code": code}
    for site, size in SIZES.items():
        write_images(tmp_path / "data" / site, range(size))
    return threads


def test_only_what_counted_is_claimed_and_the_site_that_did_not_is_told(clinics, caplog):
    # It is there for each round's scores, and not for the final ones.
    clinics.refuses = lambda out, payload: out == "c" and payload.kind in ("train", "score")
    hub = clinics.serve("run", "a,b,c")
    a, _, c = (each.result() for each in [clinics.join(site) for site in SIZES])
    result = hub.result()

    card, report = ((result.folder / name).read_text() for name in ("model_card.md", "report.html"))
    assert "over 2 of 3 sites,\non 40 images" in card
    assert "on 10 test images" in card
    assert "40 training and 10 test" in " ".join(report.split())
    for page in card, report:
        assert "No update of c counted. No test image of c was scored." in page
    assert [list(each.values()) for each in result.sites] == [
        ["a", 2, 16, 4],
        ["b", 2, 24, 6],
        ["c", 0, 0, 0],
    ]
    assert a["counted"] == {"rounds": 2, "of_rounds": 2, "training_images": 16, "test_images": 4}
    assert (a["warnings"], c["counted"]["rounds"]) == ([], 0)
    assert "No update of this site counted" in c["warnings"][0]
    assert "No update of this site counted" in caplog.text


def test_a_site_that_returns_with_another_test_image_is_noticed(clinics):
    clinics.refuses = lambda out, payload: payload.terms["inputs"].get("round") == 2
    hub, sites = clinics.serve("run"), [clinics.join(site) for site in "ab"]
    for each in hub, *sites:
        with pytest.raises(RunError):
            each.result()

    clinics.refuses = lambda out, payload: False
    number = min(clinics.splits["a"][1])
    [path] = (clinics.folder / "data" / "a").glob(f"*/{number}.png")
    original = path.read_bytes()
    Image.new("L", (8, 8), 99).save(path)
    hub, b = clinics.serve("run"), clinics.join("b")
    with pytest.raises(InputError, match="have changed since the run began"):
        clinics.join("a").result()
    path.write_bytes(original)
    assert clinics.join("a").result()["warnings"] == b.result()["warnings"] == []
    assert hub.result().rounds == 2


def test_in_an_update_images_keep_their_splits_or_all_hear_that_they_may_not(clinics):
    hub = clinics.serve("january", "a,b,c", rounds=1)
    for each in hub, *[clinics.join(site) for site in SIZES]:
        each.result()
    before = dict(clinics.splits)
    for site in SIZES:
        write_images(clinics.folder / "data" / site, range(100, 110))
    for path in (clinics.folder / "cache").glob("sites/*-c"):
        shutil.rmtree(path)

    lct_tf.serve(invite="b", keys=clinics.folder / "keys")
    hub = clinics.serve("february", "a,b,c", rounds=1, seed=7, start=clinics.folder / "january")
    outs = {"a": "a", "b": "new b", "c": "new c"}
    a, b, c = (each.result() for each in [clinics.join(*pair) for pair in outs.items()])
    for site in "ab":
        (old_train, old_test), (train, test) = before[site], clinics.splits[outs[site]]
        assert old_train < train
        assert old_test < test
    assert a["warnings"] == b["warnings"] == []
    assert "--earlier=FOLDER" in c["warnings"][0]
    assert "not known at c," in (hub.result().folder / "model_card.md").read_text()
    earlier = json.loads((clinics.folder / "february" / "earlier_runs.json").read_text())
    assert [run["sites"] for run in earlier.values()] == [["a", "b", "c"]]
