"""Any dataset in any layout is read right, or refused with a command that reads it right."""

import random
import shlex

import numpy as np
import pytest

import lct_tf
from lct_tf.data.loading import load_dataset
from lct_tf.errors import Question
from lct_tf.report.sheet import write_sheet
from lct_tf.settings import DataSettings
from tests.commands import lct
from tests.data import layouts
from tests.data.samples import load

MAY_ASK = "folders", "parts_and_a_sheet", "labels_in_names", "split_sheet"


def is_right(dataset, rows, known):
    """`known` lists what the layout tells beside the labels. Nothing else may be made up."""
    truth, patients = {row.number: row for row in rows}, {}
    found = [truth.get(number) for number in dataset.image_file.map()[:, 0, 0, 0]]
    splits = np.array([*layouts.SPLITS, ""])[dataset.splits]
    cells = map(dataset.cells, ("label", "client", "patient"))

    def fits(row, label, client, patient, split):
        names_client = "client" in known or f"client in {row.split}" in known
        is_grouped = patient and patients.setdefault(row.patient, patient) == patient
        return (
            (label, client) == (row.label, row.client * names_client)
            and split == row.split * ("split" in known)
            and (is_grouped or "patient" not in known)
        )

    return len(found) == len(rows) and all(found) and all(map(fits, found, *cells, splits))


def readings_of(source):
    try:
        return [load(source)], False
    except Question as question:
        offered = (
            DataSettings.pick({**each.options, "dataset": source}) for each in question.readings
        )
        return list(map(load_dataset, offered)), True


@pytest.mark.parametrize("layout", layouts.LAYOUTS, ids=lambda each: each.__name__)
@pytest.mark.parametrize("seed", range(6))
def test_it_is_read_right_and_its_sheet_reads_back(layout, seed, tmp_path, monkeypatch):
    monkeypatch.setattr("lct_tf.data.pictures.batches._CHUNK_SIZES", (512, 512))  # No workers.
    chance = random.Random(f"{layout.__name__} {seed}")
    known = layout(root := tmp_path / "set", rows := layouts.random_rows(chance), chance)
    source = layouts.zipped(root) if seed % 6 == 5 else root
    candidates, has_asked = readings_of(source)
    assert layout.__name__ in MAY_ASK or not has_asked
    right = [each for each in candidates if is_right(each, rows, known)]
    assert right, [(each.class_names, each.client_names, each.sources) for each in candidates]

    if right[0].has_files:
        write_sheet(saved := tmp_path / "saved.csv", right[0])
        again = load(source, labels=str(saved))
        assert again.fingerprint == right[0].fingerprint
        assert (again.client_names, again.patient_names) == (
            right[0].client_names,
            right[0].patient_names,
        )


def test_every_printed_command_works(tmp_path):
    rows = layouts.random_rows(random.Random(0))
    layouts.pictures(root := tmp_path / "my scans", rows, "{label}/visit {patient}/{name}")
    asked = lct("data", f"--dataset={root}", "--clients", "2", status=2).stderr.splitlines()
    commands = [shlex.split(line)[1:] for line in asked if line.startswith("    lct data")]
    assert len(commands) > 1
    for command in commands:
        assert "training" in lct(*command).stdout


def test_an_edited_sheet_is_never_written_over(tmp_path):
    layouts.pictures(
        root := tmp_path / "set", layouts.random_rows(random.Random(0)), "{label}/{name}"
    )
    lct_tf.describe_data(dataset=root, save_sheet=(saved := tmp_path / "saved.csv"))
    saved.write_text(mended := saved.read_text("utf-8").replace(",,,", ",,,test", 1), "utf-8")
    with pytest.raises(lct_tf.InputError, match="save_sheet"):
        lct_tf.describe_data(dataset=root, save_sheet=saved)
    assert saved.read_text("utf-8") == mended
