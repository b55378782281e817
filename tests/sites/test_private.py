"""A site spends its epsilon once, wherever it is started from, and says for what unit."""

import concurrent.futures
import json
import shutil

import numpy as np
import pytest

from lct_tf import InputError, RunError
from lct_tf.backends.sites.site import Site
from lct_tf.runs.folder import RunFolder
from tests.sites.test_updates import write_images


@pytest.fixture
def clinics(threads, backbone, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for site, numbers in ("a", range(40)), ("b", range(40, 80)):
        write_images(tmp_path / "data" / site, numbers)
        rows = (f"{n}.png,{('cat', 'dog')[n % 2]},{n // 4}\n" for n in numbers)
        (tmp_path / f"{site}.csv").write_text("file,label,Patientennummer\n" + "".join(rows))
    threads.serving = {"classes": "cat,dog", "epsilon": 4, "backbone": backbone, "image_size": 8}
    threads.serving |= {"quorum": 2, "max_int8_drop": 1, "public_start": True}
    return threads


@pytest.fixture
def sent(monkeypatch):
    """Lists the site's --out and the arrays of every answer to `private_sums`."""
    answers, perform = [], Site._perform

    def noting(site, request):
        answer = perform(site, request)
        if answer.kind == "private_sums":
            answers.append((site.folder.name, answer.arrays))
        return answer

    monkeypatch.setattr(Site, "_perform", noting)
    return answers


def test_a_site_in_another_folder_repeats_its_sums_or_refuses(clinics, sent, tmp_path, monkeypatch):
    def stop(*_):
        raise RunError("The coordinator is killed.")

    def attempt(out):
        hub = clinics.serve("run", patience=2 if out == "lost" else 100)
        sites = [clinics.join("a", out, patience=0.1), clinics.join("b", patience=0.1)]
        concurrent.futures.wait([hub, *sites])
        return sites[0].exception()

    def directions():
        return [
            a["message/direction"] for out, a in sent if out != "b" and "message/direction" in a
        ]

    with monkeypatch.context() as patch:
        patch.setattr("lct_tf.federated.privacy.NoisyTotal", stop)
        attempt("first")
        shutil.rmtree(tmp_path / "cache" / "sites")
        attempt("second")
    np.testing.assert_array_equal(*directions())

    with monkeypatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path / "another computer"))
        assert "has no record of them" in str(attempt("lost"))
    assert len(directions()) == 2

    monkeypatch.setattr("lct_tf.training.private_head.solve_head", stop)
    attempt("third")
    answered = len(sent)
    attempt("fourth")  # The coordinator has both totals by now.
    assert len(sent) == answered


@pytest.mark.parametrize(("column", "unit"), [("Patientennummer", "patient"), ("none", "image")])
def test_a_site_is_asked_about_its_groups_and_all_hear_the_unit(
    clinics, column, unit, tmp_path, monkeypatch
):
    if unit == "image":
        monkeypatch.setattr("lct_tf.pipeline.finish", lambda run: None)
    hub, b = clinics.serve("run", secure_sum=True), {"labels": tmp_path / "b.csv", "patience": 0.1}
    clinics.join("a", labels=tmp_path / "a.csv", patient_column="Patientennummer", patience=0.1)
    with pytest.raises(InputError, match="--patient_column=Patientennummer"):
        clinics.join("b", **b).result()
    site = clinics.join("b", **b, patient_column=column)
    hub.result()

    assert RunFolder(tmp_path / "run").privacy()["unit"] == unit
    if unit == "patient":
        assert site.result()["privacy"]["unit"] == unit
        assert json.loads((tmp_path / "b" / "result.json").read_text())["privacy"]["unit"] == unit
        for out in "run", "b":
            assert "private for each patient," in (tmp_path / out / "model_card.md").read_text()
