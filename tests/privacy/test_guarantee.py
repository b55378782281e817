"""A private run begins only if its guarantee will be true, and asks where it cannot tell."""

import dataclasses
import json
import shutil

import numpy as np
import pytest

import lct_tf
from lct_tf import InputError, files
from lct_tf.configuration.resolving import configure
from lct_tf.configuration.splitting import divide
from lct_tf.errors import Question
from lct_tf.models.pretrained.backbones import BACKBONES
from lct_tf.runs.folder import RunFolder
from tests.data.samples import save_pictures

PRIVATE = {"noise_multiplier": 1.0, "update_clip_norm": 1.0}
PATIENTS = [n // 3 for n in range(60)]
LABELS = ["ab"[n % 2] for n in range(60)]  # A patient has both.
IMAGES = np.random.RandomState(0).randint(250, size=(60, 8, 8, 1)).astype(np.uint8)


@pytest.fixture
def begin(tmp_path, monkeypatch):
    """Gives the folder of a run that has got as far as its first round."""
    monkeypatch.setattr("lct_tf.backends.simulated._runner", lambda *_: Idle())
    monkeypatch.setattr("lct_tf.pipeline.train_model", lambda *_: None)
    monkeypatch.setattr("lct_tf.pipeline.finish", lambda run: run.folder)
    for name, images in ("scans", IMAGES), ("saved again", IMAGES + 1):
        np.savez(tmp_path / f"{name}.npz", images=images, labels=np.arange(60) % 2)

    def begun(out, dataset="scans.npz", **options):
        dataset = dataset if dataset == "digits" else tmp_path / dataset
        return lct_tf.federate(dataset=dataset, out=tmp_path / out, engine="direct", **options)

    return begun


class Idle:
    def close(self):
        pass


def edit(folder, **changes):
    folder.save_config(dataclasses.replace(folder.config(), **changes))


@pytest.mark.parametrize("role", [{}, {"algorithm": "distill"}])
def test_a_run_on_other_copies_of_the_images_is_not_taken_for_public(begin, role, tmp_path):
    earlier = {"teacher" if role else "start": begin("first", "saved again.npz").path, **role}
    with pytest.raises(InputError, match=r"would void --noise_multiplier.*give --public_start"):
        begin("second", **earlier, **PRIVATE)
    assert not (tmp_path / "second").exists()
    assert begin("second", **earlier, **PRIVATE, public_start=True).holds_run()


@pytest.mark.parametrize("first", ["at sites", "private"])
@pytest.mark.parametrize("is_chained", [False, True])
def test_no_declaration_makes_sites_or_a_private_run_public(begin, first, is_chained):
    start = begin("first", "saved again.npz", **PRIVATE if first == "private" else {})
    edit(start, at_sites=first == "at sites")
    if is_chained:
        start = begin("middle", "digits", start=start.path)
    for declared in {}, {"public_start": True}:
        with pytest.raises(InputError, match="its images are not public"):
            begin("last", start=start.path, **PRIVATE, **declared)


def test_epsilon_cannot_start_from_a_run_at_sites_that_had_no_noise(begin, backbone):
    frozen = {"backbone": backbone, "image_size": 8, "head_only": True}
    edit(start := begin("first", **frozen), at_sites=True)
    start.splits_file.unlink()  # A coordinator has no digests.
    np.savez(start.config().settings.data.dataset, images=IMAGES + 2, labels=np.arange(60) % 2)
    with pytest.raises(InputError, match=r"would void --epsilon.*not public"):
        begin("second", start=start.path, epsilon=4, public_start=True)


def test_only_a_published_backbone_is_public_by_itself(begin, backbone, monkeypatch):
    options = {"backbone": backbone, "image_size": 8}
    with pytest.raises(InputError, match="weights of --backbone would void --epsilon"):
        begin("run", **options, epsilon=4)
    start = begin("first", "digits", **options, head_only=True).path
    with pytest.raises(InputError, match="give --public_start"):
        begin("run", start=start, epsilon=4)

    pinned = BACKBONES["tiny"]._replace(sha256=files.hash_of(backbone, "sha256"))
    monkeypatch.setitem(BACKBONES, "tiny", pinned)
    assert begin("run", **options, epsilon=4).holds_run()


def test_a_checkpoint_in_a_folder_is_not_taken_for_public(begin, checkpoints):
    options = {"model": checkpoints / "vit", "recipe": "photos", "image_size": 32, "epsilon": 4}
    with pytest.raises(InputError, match="weights of --model would void --epsilon"):
        begin("run", **options)
    assert begin("run", **options, public_start=True).holds_run()


def test_a_published_dataset_is_public_unless_its_run_builds_on_another(begin):
    assert begin("private", start=begin("public", "digits").path, **PRIVATE).holds_run()

    middle = begin("middle", "digits", start=(first := begin("first", "saved again.npz")).path)
    shutil.rmtree(first.path)
    with pytest.raises(InputError, match="give --public_start"):
        begin("last", start=middle.path, **PRIVATE)


@pytest.mark.parametrize(
    "options",
    [
        {"keep": "best"},
        {"most_images": 20},
        {"label_noise": 0.2},
        {"image_noise": 0.2},
        {"independent_splits": False},
    ],
)
def test_options_that_get_past_the_accounting_are_refused(begin, options, tmp_path):
    labels = np.arange(60) % 2
    np.savez(tmp_path / "owned.npz", images=IMAGES, labels=labels, client_ids=np.arange(60) % 5)
    with pytest.raises(InputError, match="would void --noise_multiplier"):
        begin("run", "owned.npz", **options, **PRIVATE)


def test_a_stored_run_that_built_on_unknown_images_resumes_and_claims_nothing(begin, caplog):
    start = begin("first", "saved again.npz").path
    given = {"dataset": str(start.with_name("scans.npz")), "start": str(start), **PRIVATE}
    config, dataset = configure(given)
    with (stored := RunFolder(start.with_name("stored"))).locked():
        stored.create(config, divide(dataset, config.settings).partition)
    ledger = {"noised_rounds": 1, "sampling_rate": 1, "epsilon": 4, "delta": 1e-5}
    stored.privacy_file.write_text(json.dumps(ledger))

    assert begin("stored", start=start, **PRIVATE).privacy() is None
    assert "no privacy guarantee" in caplog.text
    assert begin("stored", start=start, **PRIVATE, public_start=True).privacy()["unit"] == "client"


def write_scans(folder, paths, columns=None):
    save_pictures(folder / "scans", paths, IMAGES)
    if columns:
        columns = {"file": paths, "label": LABELS, **columns}
        rows = [columns, *zip(*columns.values(), strict=True)]
        lines = (",".join(map(str, row)) + "\n" for row in rows)
        (folder / "scans" / "sheet.csv").write_text("".join(lines), "utf-8")


NUMBERED = [f"{n}.png" for n in range(60)]
NAMES = [f"{'bcdfghjklmnpqrstvwxz'[n]}eyer" for n in PATIENTS]


@pytest.mark.parametrize(
    ("paths", "columns"),
    [
        (NUMBERED, {"Patientennummer": [70 + n for n in PATIENTS]}),
        (NUMBERED, {"病历号": PATIENTS}),
        (NUMBERED, {"Nom de famille": NAMES}),
        (NUMBERED, {"account": [f"K{n}" for n in PATIENTS]}),
        (NUMBERED, {"NHS": PATIENTS, "study_id": [n // 2 for n in range(60)]}),
        ([f"{LABELS[n]}/MRN7{PATIENTS[n]}_{n}.png" for n in range(60)], None),
        ([f"{LABELS[n]}/{n}_MRN7{PATIENTS[n]}.png" for n in range(60)], None),
        ([f"{LABELS[n]}/{NAMES[n]} ({n}).png" for n in range(60)], None),
        ([f"{LABELS[n]}/{NAMES[n]}/{n}.png" for n in range(60)], None),
        ([f"{LABELS[n]}/{NAMES[n]}/{n % 3}/{n}.png" for n in range(60)], None),
    ],
)
def test_a_private_run_asks_about_ids_that_repeat(begin, paths, columns, tmp_path):
    write_scans(tmp_path, paths, columns)
    reading = {"labels": "sheet.csv"} if columns else {"layout": "class"}
    with pytest.raises(Question, match="patient") as asked:
        begin("run", "scans", **reading, **PRIVATE)

    found = []
    for number, answer in enumerate(each.options for each in asked.value.readings):
        data = begin(str(number), "scans", **reading, **answer, **PRIVATE).config().settings.data
        patients = configure({name: each for name, each in vars(data).items() if each})[1].patients
        found.append(np.bincount(patients + 1)[1:].tolist())
    assert [3] * 20 in found
    assert found[-1] == []


def test_it_asks_about_a_sheet_that_lies_unused_beside_the_folders(begin, tmp_path):
    write_scans(tmp_path, [f"{LABELS[n]}/{n}.png" for n in range(60)], {"Fall": PATIENTS})
    with pytest.raises(InputError, match="--patient_column=Fall"):
        begin("run", "scans", **PRIVATE)


@pytest.mark.parametrize(
    "columns",
    [
        {"age": [40 + n for n in PATIENTS], "Geschlecht": "mw" * 30, "Nummer": range(60)},
        {"patient_id": PATIENTS, "Arzt": [n % 7 for n in range(60)]},
        {"anon_patient_code": [f"P{n}" for n in PATIENTS]},
    ],
)
def test_it_does_not_ask_where_patients_are_known_or_nothing_repeats(begin, columns, tmp_path):
    write_scans(tmp_path, [f"IMG_{n:04}.png" for n in range(60)], columns)
    assert begin("run", "scans", labels="sheet.csv", **PRIVATE).holds_run()
