import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lct_tf import InputError
from lct_tf.data.loading import load_dataset
from lct_tf.evaluation import subgroups
from lct_tf.settings import DataSettings
from tests.clinic import write_scans


def members(cells, listed):
    masks = subgroups.masks(np.array(cells), listed)
    return {name: np.flatnonzero(mask).tolist() for name, mask in masks.items()}


def test_a_band_holds_its_lower_end_and_a_name_any_case():
    cells = ["0", "3,95E+01", "040Y", "120", "", "f", "10-20"]
    assert members(cells, ["0-40", "40-120", "F", "10-20"]) == {
        **{"0-40": [0, 1], "40-120": [2], "F": [5], "10-20": [6]},
        "(other)": [3, 4],
    }


@given(st.lists(st.integers(0, 10**7), min_size=1, unique=True), st.sampled_from([1, 10, 1000]))
def test_every_number_falls_into_one_of_a_few_groups(numbers, unit):
    cells = np.array([f"{number / unit:.3f}" for number in [*numbers, *range(len(numbers))]])
    found = members(cells, listed := subgroups.found_in(cells))
    assert not found["(other)"]
    assert len(listed) <= 12


def test_the_column_is_read_beside_its_role_and_leaves_the_fingerprint_alone(tmp_path):
    data = write_scans(tmp_path / "scans", range(30))
    plain, by_site = (load_dataset(DataSettings(**data, group_column=c)) for c in (None, "Site"))
    assert by_site.fingerprint == plain.fingerprint
    cells = by_site.cells("group")
    assert cells.tolist() == [plain.client_names[n] for n in plain.clients]
    with pytest.raises(InputError, match=r"--group_column=height, but .* has 'file'"):
        load_dataset(DataSettings(**data, group_column="height"))
    with pytest.raises(InputError, match="needs a sheet of labels"):
        load_dataset(DataSettings(group_column="sex"))
