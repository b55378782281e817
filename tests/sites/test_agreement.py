"""What the sites hold has to fit together, and both ends hear why it does not."""

import concurrent.futures
import types

import numpy as np
import pytest

import lct_tf
from lct_tf import InputError, RunError
from lct_tf.backends.sites.handshake import shake_hands
from lct_tf.backends.sites.local_data import LocalData, load
from lct_tf.backends.sites.messages import BY_CONSENT, CannotJoin, Payload
from lct_tf.backends.sites.packing import packed
from lct_tf.backends.sites.site import Site
from lct_tf.configuration.agreement import versions
from lct_tf.settings import DataSettings, SiteSettings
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
    "confidence_images": 0,
    "group_duplicates": True,
    "independent_splits": False,
    "max_crop": 0.35,
    "earlier_runs": [],
}
NO_CONSENT = {"is_permitted": np.zeros(len(BY_CONSENT), bool)}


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
    with coordinator(tmp_path) as manager:
        for site, path in held.items():

            def describe(payload, path=path):
                local = LocalData.drawn(
                    load(DataSettings(path), payload.terms), False, payload.terms
                )
                return Payload("describe", {}, local.described() | NO_CONSENT)

            attend(node_of(tmp_path, site), describe)
        partition, shape, *_ = shake_hands(manager, ["cat", "dog"], TERMS | {"image_size": 8}, {})
    assert shape == (8, 8, 3)
    assert partition.class_counts.tolist() == [[0, 8], [4, 8], [16, 0]]


def test_a_site_that_joins_again_before_the_run_is_counted_again(tmp_path):
    described = []

    def join(site, images):
        def describe(_):
            described.append(site)
            counts = {"class_counts": [images, 1], "held_out": [0, 1], "image_shape": [8, 8, 1]}
            counts["image_depths"] = [False] * 9
            return Payload(
                "describe", {}, {name: np.array(each) for name, each in counts.items()} | NO_CONSENT
            )

        attend(node_of(tmp_path, site), describe)

    with coordinator(tmp_path) as manager, concurrent.futures.ThreadPoolExecutor() as threads:
        handshake = threads.submit(shake_hands, manager, ["cat", "dog"], TERMS, {})
        join("a", 5)
        until(lambda: described)
        join("b", 6)
        until(lambda: "b" in described)
        join("a", 9)
        until(lambda: described.count("a") > 1, 20)
        join("c", 7)
        assert handshake.result().partition.class_counts[:, 0].tolist() == [9, 6, 7]
    assert described == ["a", "b", "a", "c"]  # The replaced process was asked nothing more.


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
    site = Site(None, SiteSettings(), None, tmp_path, None)
    terms = TERMS | {"versions": "lct-tf 0.0"}
    for payload in Payload("describe", terms), Payload("prepare", {"agreement": {"data": terms}}):
        with pytest.raises(CannotJoin, match="Install the same"):
            site._answer(payload)


def test_a_site_runs_only_its_own_copy_of_a_users_file(tmp_path):
    (theirs := tmp_path / "theirs.py").write_text("x = 1")
    fingerprint = lct_tf.user_code.fingerprint([f"{theirs}:f"])

    def resolved(code):
        site = Site(None, SiteSettings(code=code), None, tmp_path, None)
        return site._own_code("theirs.py:f", fingerprint)

    (ours := tmp_path / "ours.py").write_text("x = 2")
    for code in None, str(ours):
        with pytest.raises(CannotJoin, match="give it as --code"):
            resolved(code)
    ours.write_text("x = 1")
    assert resolved(str(ours)) == f"{ours}:f"


def test_a_site_that_overruns_the_deadline_is_told_at_once(tmp_path, caplog):
    site = Site(None, SiteSettings(), None, tmp_path, None)
    site._check_data = site._perform = lambda payload: None
    for deadline, is_told in (10**6, False), (-1, True):
        site._answer(Payload("train", {"agreement": {}, "deadline": deadline}))
        assert ("answer does not count" in caplog.text) == is_told


def test_a_site_refuses_what_it_did_not_agree_to(tmp_path):
    site = Site(None, SiteSettings(secure_sum=True), None, tmp_path, None)
    dataset = load(DataSettings(data(tmp_path, "own", ["cat"] * 4 + ["dog"] * 5)), TERMS)
    site._local, site._has_changed = LocalData.drawn(dataset, False, TERMS), False
    site._is_recorded = True
    for payload, cause in (
        (Payload("describe", TERMS | {"secure_sum": False}), "asks for --secure_sum"),
        (Payload("train"), "asks for --secure_sum"),
        (Payload("prepare", {"agreement": {}, "class_counts": [3, 6]}), "data that it began with"),
        (Payload("feature_sums"), "asks for --secure_sum"),
    ):
        with pytest.raises(CannotJoin, match=cause):
            site._content(types.SimpleNamespace(content=packed(payload)))


@pytest.mark.parametrize(("task", "other"), [BY_CONSENT, BY_CONSENT[::-1]])
def test_bare_sums_need_the_sites_consent_to_that_very_task(task, other, tmp_path):
    site = Site(None, SiteSettings(consent=other), None, tmp_path, None)
    with pytest.raises(CannotJoin, match=f"--consent={task}"):
        site._content(types.SimpleNamespace(content=packed(Payload(task))))
    with pytest.raises(InputError, match="--consent takes feature_sums and gradients"):
        Site(None, SiteSettings(consent="yes"), None, tmp_path, None)
