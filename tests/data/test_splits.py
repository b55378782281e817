import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lct_tf import InputError
from lct_tf.data.splits import split_dataset
from lct_tf.settings import SplitSettings
from tests.data.samples import table_of


@given(st.integers(0, 10_000), st.integers(1, 4))
def test_a_patient_is_never_in_two_splits_and_every_class_is_trained_on(seed, sites):
    random = np.random.RandomState(seed)
    patients, labels = random.randint(-1, 40, 120), random.randint(3, size=120)
    dataset = table_of(labels, clients=random.randint(sites, size=120), patients=patients)

    splits = split_dataset(dataset, SplitSettings(validation_fraction=0.2), seed)

    assert sorted([*splits.train, *splits.validation, *splits.test]) == list(range(120))
    people = [set(patients[rows]) - {-1} for rows in vars(splits).values()]
    assert all(people)
    assert sum(map(len, people)) == len(set.union(*people))
    assert set(labels[splits.train]) == set(labels)


def test_given_splits_that_share_a_patient_are_refused_until_they_are_drawn_again():
    dataset = table_of(
        [0, 1] * 5, patients=[0, 1, 2, 3, 4, 5, 6, 7, 8, 3], splits=[0] * 8 + [2] * 2
    )
    with pytest.raises(InputError, match="'p3' is in both the train and the test split"):
        split_dataset(dataset, SplitSettings(), 0)
    splits = split_dataset(dataset, SplitSettings(resplit=True), 0)
    assert (3 in splits.test) == (9 in splits.test)


def test_an_image_without_a_split_follows_its_patient():
    dataset = table_of([0, 1, 0, 1, 0], patients=[0, 1, 2, 2, 3], splits=[0, 0, 2, -1, -1])
    assert split_dataset(dataset, SplitSettings(), 0).test.tolist() == [2, 3]


@pytest.mark.parametrize("size", [1, 2, 10])
def test_the_fraction_holds_however_small_the_clients(size):
    dataset = table_of(np.arange(100) % 2, clients=np.arange(100) // size)
    assert len(split_dataset(dataset, SplitSettings(), 0).test) == 20


def test_the_seed_decides_and_validation_does_not_move_the_test_set():
    def held(seed, **settings):
        return split_dataset(
            table_of(np.arange(50) % 2), SplitSettings(**settings), seed
        ).test.tolist()

    assert held(0) == held(0, validation_fraction=0.3) != held(1)


def test_clients_may_number_their_own_patients():
    clients = np.array([0, 0, 1, 1])
    dataset = table_of([0, 1, 0, 1], clients, patients=[0, 1, 0, 1], splits=[0, 2, 2, 0])
    assert split_dataset(dataset, SplitSettings(local_patient_ids=True), 0).test.tolist() == [1, 2]
