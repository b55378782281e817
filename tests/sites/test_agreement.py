"""What the sites hold has to fit together, and both ends hear why it does not."""

import concurrent.futures
import types

import numpy as np
import pytest

import lct_tf
from lct_tf import InputError, RunError
from lct_tf.settings import DataSettings, SiteSettings
from lct_tf.sites.agreement import take_census
from lct_tf.sites.holding import Holding, load
from lct_tf.sites.letters import CannotJoin, Letter, versions
from lct_tf.sites.packing import packed
from lct_tf.sites.site import Site
from tests.commands import lct
from tests.sites.hosts import until
from tests.sites.stage import attend, coordinator, node_of

TERMS = {
    "classes": ["cat", "dog"],
    "versions": versions(),
    "image_size": None,
    "test_fraction": 0.2,
    "validation_fraction": 0.0,
    "seed": 0,
}


def data(folder, name, labels, shape=(8, 8)):
    path = folder / f"{name}.npz"
    np.savez(path, images=np.random.randint(256, size=(len(labels), *shape)), labels=labels)
    return path


def test_sites_may_differ_in_colour_spelling_and_which_classes_they_have(tmp_path):
    held = {
        "a": data(tmp_path, "a", ["Dog"] * 10),
        "b": data(tmp_path, "b", ["cat"] * 5 + ["dog"] * 10, (8, 8, 3)),
        "c": data(tmp_path, "c", ["cat"] * 20, (12, 12)),
    }
    with coordinator(tmp_path) as roll:
        for site, path in held.items():

            def describe(letter, path=path):
                holding = Holding.drawn(load(DataSettings(path), letter.terms), False, letter.terms)
                return Letter("describe", {}, holding.described())

            attend(node_of(tmp_path, site), describe)
        partition, shape, _ = take_census(roll, ["cat", "dog"], TERMS | {"image_size": 8}, {})
    assert shape == (8, 8, 3)
    assert partition.class_counts.tolist() == [[0, 8], [4, 8], [16, 0]]


def test_a_site_that_joins_again_before_the_run_is_counted_again(tmp_path):
    described = []

    def join(site, images):
        def describe(_):
            described.append(site)
            counts = {"class_counts": [images, 1], "held_out": [0, 1], "image_shape": [8, 8, 1]}
            return Letter("describe", {}, {name: np.array(each) for name, each in counts.items()})

        attend(node_of(tmp_path, site), describe)

    with coordinator(tmp_path) as roll, concurrent.futures.ThreadPoolExecutor() as threads:
        census = threads.submit(take_census, roll, ["cat", "dog"], TERMS, {})
        join("a", 5)
        until(lambda: described)
        join("b", 6)
        until(lambda: "b" in described)
        join("a", 9)
        until(lambda: described.count("a") == 2, 20)
        join("c", 7)
        assert census.result().partition.class_counts[:, 0].tolist() == [9, 6, 7]


def test_a_mismatch_is_explained_at_both_ends_without_the_name_leaving(tmp_path, caplog):
    run = {"sites": "a,b", "classes": "cat,dog", "out": tmp_path / "run", "patience": 60}
    with concurrent.futures.ThreadPoolExecutor() as threads:

        def join(site, path):
            invitation = tmp_path / "run-keys" / f"{site}.invitation"
            until(invitation.exists)
            options = {"dataset": path, "out": tmp_path / site, "patience": 1}
            return threads.submit(lct_tf.join, invitation, **options)

        hub = threads.submit(lct_tf.serve, **run)
        until((tmp_path / "run" / "sites.json").exists)
        with pytest.raises(InputError, match="PATIENT-7"):
            join("a", data(tmp_path, "wrong", ["cat", "PATIENT-7"] * 5)).result()
        until(lambda: "a has a class that is not among --classes" in caplog.text)
        assert "PATIENT" not in caplog.text + (tmp_path / "a" / "sent.log").read_text()

        small = join("a", data(tmp_path, "small", ["cat", "dog"] * 5))
        join("b", data(tmp_path, "large", ["cat", "dog"] * 5, (9, 9)))
        with pytest.raises(InputError, match="differ in size: a 8x8, b 9x9"):
            hub.result()
        with pytest.raises(RunError, match="does not answer"):
            small.result()
    assert caplog.text.count("The coordinator says: The run has stopped. The sites' images") == 2


def test_a_run_that_trained_nothing_exits_with_1(tmp_path):
    flags = "--sites=a,b", "--classes=x,y", "--patience=0.1", f"--out={tmp_path / 'run'}"
    assert "Nothing was trained, for want of a, b" in lct("serve", *flags, status=1).stderr


def test_another_version_is_refused(tmp_path):
    site = Site(None, SiteSettings(), None, tmp_path, None, None)
    terms = TERMS | {"versions": "lct-tf 0.0"}
    for letter in Letter("describe", terms), Letter("prepare", {"agreement": {"data": terms}}):
        with pytest.raises(CannotJoin, match="Install the same"):
            site._answer(letter)


def test_a_site_runs_only_its_own_copy_of_a_users_file(tmp_path):
    (theirs := tmp_path / "theirs.py").write_text("x = 1")
    fingerprint = lct_tf.user_code.fingerprint([f"{theirs}:f"])

    def resolved(code):
        site = Site(None, SiteSettings(code=code), None, tmp_path, None, None)
        return site._own_code("theirs.py:f", fingerprint)

    (ours := tmp_path / "ours.py").write_text("x = 2")
    for code in None, str(ours):
        with pytest.raises(CannotJoin, match="give it as --code"):
            resolved(code)
    ours.write_text("x = 1")
    assert resolved(str(ours)) == f"{ours}:f"


def test_a_site_that_overruns_the_deadline_is_told_at_once(tmp_path, caplog):
    runner = types.SimpleNamespace(map=lambda *_: [Letter("train")])
    site = Site(None, SiteSettings(), None, tmp_path, runner, None)
    site._check_data, site._rounds = lambda letter: None, 2
    for deadline, is_told in (10**6, False), (-1, True):
        site._answer(Letter("train", {"agreement": {}, "round": 1, "deadline": deadline}))
        assert ("update does not count" in caplog.text) == is_told


def test_a_site_refuses_what_it_did_not_agree_to(tmp_path):
    site = Site(None, SiteSettings(secure_sum=True), None, tmp_path, None, None)
    dataset = load(DataSettings(data(tmp_path, "own", ["cat"] * 4 + ["dog"] * 5)), TERMS)
    site._holding, site._has_changed = Holding.drawn(dataset, False, TERMS), False
    site._is_recorded = True
    teacher = {"model": "/their/teacher.py:build", "code": "0" * 16}
    for letter, cause in (
        (Letter("describe", TERMS | {"secure_sum": False}), "asks for --secure_sum"),
        (Letter("train"), "asks for --secure_sum"),
        (Letter("prepare", {"agreement": {}, "class_counts": [3, 6]}), "data that it began with"),
        (Letter("prepare", {"agreement": {}, "teacher": teacher}), "give it as --code"),
    ):
        with pytest.raises(CannotJoin, match=cause):
            site._content(types.SimpleNamespace(content=packed(letter)))
