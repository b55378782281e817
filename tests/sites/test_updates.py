"""Whole runs and their monthly updates, with `serve` and `join` on threads of this process."""

import concurrent.futures
import json
import shutil
import threading

import numpy as np
import pytest
from PIL import Image

import lct_tf
from lct_tf import InputError, RunError
from lct_tf.federated.runner import InlineRunner
from lct_tf.sites.letters import refusal
from lct_tf.sites.work import Work
from tests.sites.hosts import until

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


class Serial(InlineRunner):
    """Keras and the converter cannot be used by two threads at once."""

    lock = threading.RLock()

    def __init__(self, *_, **__):
        pass

    def install(self, *arguments):
        with self.lock:
            super().install(*arguments)

    def map(self, method, calls):
        with self.lock:
            return iter(list(super().map(method, calls)))


class Clinics:
    def __init__(self, folder, threads):
        self.folder, self._threads = folder, threads
        self.code = folder / "tiny.py"
        self.code.write_text(TINY)
        self.splits = {}  # By a site's --out: the numbers of its training and test images.
        self.refuses = lambda out, letter: False
        for site, size in SIZES.items():
            write_images(folder / "data" / site, range(size))

    def serve(self, out, sites="a,b", **options):
        options = {"rounds": 2, "local_epochs": 1, "patience": 100, "progress": False} | options
        places = {"out": self.folder / out, "keys": self.folder / "keys"}
        run = {"sites": sites, "classes": "cat,dog", "model": f"{self.code}:build"}
        hub = self._threads.submit(lct_tf.serve, **run, **places, **options)
        until(lambda: hub.done() or (self.folder / out / "sites.json").exists())
        return hub

    def join(self, site, out=None, **options):
        places = {"dataset": self.folder / "data" / site, "out": self.folder / (out or site)}
        invitation = self.folder / "keys" / f"{site}.invitation"
        options = {"code": self.code, "patience": 3} | places | options
        return self._threads.submit(lct_tf.join, invitation, **options)


@pytest.fixture
def clinics(tmp_path, monkeypatch):
    answer = Work.answer

    def watched(work, letter):
        out, partition = work._folder.path.name, work._partition
        numbers = work._images[:, 0, 0, 0]
        made.splits[out] = set(numbers[partition.train]), set(numbers[partition.test])
        return refusal("failed") if made.refuses(out, letter) else answer(work, letter)

    monkeypatch.setattr(Work, "answer", watched)
    monkeypatch.setattr("lct_tf.api.joining.LocalRunner", Serial)
    monkeypatch.setattr("lct_tf.api.serving.coordinating.LocalRunner", Serial)
    monkeypatch.setenv("LCT_CACHE", str(tmp_path / "cache"))
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        yield (made := Clinics(tmp_path, threads))


def test_only_what_counted_is_claimed_and_the_site_that_did_not_is_told(clinics, caplog):
    # It is there for the float scores, and not for the int8 check.
    clinics.refuses = lambda out, letter: out == "c" and letter.kind in ("train", "check")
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
    clinics.refuses = lambda out, letter: letter.terms.get("round") == 2
    hub, sites = clinics.serve("run"), [clinics.join(site) for site in "ab"]
    for each in hub, *sites:
        with pytest.raises(RunError):
            each.result()

    clinics.refuses = lambda out, letter: False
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
    assert [run["sites"]["a"] for run in earlier.values()] == [[8, 8]]
