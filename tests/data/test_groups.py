"""Patients and splits that a sheet or a path gives under no usual heading."""

import pytest

from lct_tf import InputError
from lct_tf.errors import Question
from tests.data.samples import load, save_pictures

PAIRS = [n // 2 for n in range(12)]  # Twelve images of six patients.
LABELS = ["ab"[patient // 3] for patient in PAIRS]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("groups") / "pictures"
    save_pictures(folder, [f"x{n}.png" for n in range(12)])
    return folder


def read(folder, columns, **settings):
    columns = {"image": [f"x{n}" for n in range(12)], "dx": LABELS, **columns}
    rows = [columns, *zip(*columns.values(), strict=True)]
    sheet = folder.parent / "sheet.csv"
    sheet.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return load(folder, labels=sheet, **settings)


def readings(read, *arguments, **settings):
    """The options of each reading that is offered, once the data has been refused."""
    with pytest.raises(Question) as asked:
        read(*arguments, **settings)
    return [each.options for each in asked.value.readings]


@pytest.mark.parametrize("heading", ["lesion_id", "StudyInstanceUID", "anon_patient_code"])
def test_a_column_of_lesions_or_studies_is_used(pictures, heading):
    columns = {heading: [f"L{n}" for n in PAIRS]}
    assert read(pictures, columns).patients.tolist() == PAIRS
    assert read(pictures, columns, patient_column="none").patient_names == []


def test_lesions_stand_in_where_the_patient_is_blank(pictures):
    columns = {"patient_id": [5] * 2 + [""] * 10, "lesion_id": [8, 9, *PAIRS[2:]]}
    assert read(pictures, columns).patients.tolist() == PAIRS


def test_patients_go_before_their_studies(pictures):
    columns = {"study_id": [0, *range(11)], "donor_id": PAIRS}
    assert read(pictures, columns).patients.tolist() == PAIRS


@pytest.mark.parametrize("ids", [[f"K-{n}" for n in PAIRS], [700 + n for n in PAIRS]])
def test_ids_under_any_heading_are_asked_about(pictures, ids):
    offered = readings(read, pictures, {"Fall Nr": ids})
    as_patients, as_clients, unused = (read(pictures, {"Fall Nr": ids}, **n) for n in offered)
    assert as_patients.patients.tolist() == as_clients.clients.tolist() == PAIRS
    assert unused.patient_names == unused.client_names == []


def test_ordinary_columns_raise_no_alarm(pictures):
    columns = {
        "age": [40 + 5 * n for n in PAIRS],
        "sex": "mmffmmffmmff",
        "localization": [["back", "ear", "face", "foot", "hand", "neck"][n] for n in PAIRS],
        "taken": [f"2020-01-0{n + 1}" for n in PAIRS],
        "method": ["blood test", "biopsy"] * 6,
    }
    dataset = read(pictures, columns)
    assert (dataset.patient_names, dataset.splits.max(), dataset.notes) == ([], -1, [])


def test_given_splits_that_share_a_lesion_are_asked_about(pictures):
    columns = {"lesion_id": PAIRS, "split": ["train"] * 9 + ["test"] * 3}
    first, *_, last = readings(read, pictures, columns)
    assert first == {"patient_column": "lesion_id", "resplit": True}
    assert read(pictures, columns, **last).splits.tolist() == [0] * 9 + [2] * 3


@pytest.mark.parametrize(
    "path",
    [
        "{label}/patient0{id}/study1/{n}",
        "{label}/person{id}_x_{n}",
        "{label}/SOB_B_A-14-2{id}AB-40-{n}",
        "{label}/TCGA-A1-{id}0SK-01Z_{n}",
        "{label}/take{id}_frame_{n}",
        "{label}/take{id}/frame{n}",
        "{label}/video{id}_{n}",
        "{label}/take{id}_jpg.rf.{n}",
    ],
)
def test_patients_named_in_the_path_are_used(tmp_path, path):
    files = [path.format(label=LABELS[n], id=PAIRS[n], n=n) + ".png" for n in range(12)]
    save_pictures(tmp_path / "p", files)
    assert load(tmp_path / "p", layout="class").patients.tolist() == PAIRS
    by_sheet = read(tmp_path / "p", {"image": [f"CheXpert/{file}" for file in files]})
    assert by_sheet.patients.tolist() == PAIRS


@pytest.mark.parametrize(
    "path", ["0000{id}_00{n}", "CNV-10{id}-{n}", "q{id}/{n}", "OAS1_002{id}_MR1_mpr-1_{n}"]
)
def test_likely_ids_in_the_path_are_asked_about(tmp_path, path):
    files = [f"{LABELS[n]}/{path.format(id=PAIRS[n], n=n)}.png" for n in range(12)]
    save_pictures(tmp_path, files)
    flag, *_ = readings(load, tmp_path, layout="class")
    assert load(tmp_path, layout="class", **flag).patients.tolist() == PAIRS


@pytest.mark.parametrize(
    "path",
    [
        "n0{label}/n0{label}_{n}",
        "subject{label}/{n}",
        "{label}/IMG_{n}",
        "{label}/IMG_2020010{label}_{n}",
    ],
)
def test_ordinary_file_names_raise_no_alarm(tmp_path, path):
    save_pictures(tmp_path, [path.format(label=PAIRS[n], n=n) + ".png" for n in range(12)])
    dataset = load(tmp_path)
    assert (dataset.patient_names, dataset.notes) == ([], [])


@pytest.mark.parametrize(("pattern", "message"), [("(", "no regular"), ("p[0-9]", "fits no path")])
def test_a_pattern_that_cannot_work_is_refused(pictures, pattern, message):
    with pytest.raises(InputError, match=message):
        read(pictures, {}, patient_pattern=pattern)


@pytest.mark.parametrize(
    ("heading", "train", "test"),
    [("Dataset_type", "TRAIN", "TEST"), ("Set Id", "train_val", "holdout"), ("is_train", 1, 0)],
)
def test_splits_are_recognised_by_their_content(pictures, heading, train, test):
    columns = {heading: [train] * 8 + [test] * 4}
    assert read(pictures, columns).splits.tolist() == [0] * 8 + [2] * 4
    assert read(pictures, columns, split_column="none").splits.max() == -1


def test_two_columns_of_splits_are_not_chosen_between(pictures):
    columns = {"first": ["train", "test"] * 6, "second": ["test", "train"] * 6}
    splits = [read(pictures, columns, **n).splits[0] for n in readings(read, pictures, columns)]
    assert splits == [0, 2, -1]
