import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lct_tf import InputError
from lct_tf.data.history import SplitHistory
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


def _splits_of_each(values, splits):
    return [set(np.asarray(values)[rows]) for rows in vars(splits).values()]


@given(st.integers(0, 10_000))
def test_duplicates_and_their_patients_are_drawn_together(seed):
    random = np.random.RandomState(seed)
    patients, digests = random.randint(100, size=150), random.randint(400, size=150)
    dataset = table_of(digests % 3, patients=patients, digests=digests)

    splits = split_dataset(dataset, SplitSettings(validation_fraction=0.2), seed)

    for column in patients, digests:
        parts = _splits_of_each(column, splits)
        assert all(parts)
        assert sum(map(len, parts)) == len(set(column))


def test_a_duplicate_of_a_given_test_image_is_not_drawn_for_validation_or_trained_on():
    dataset = table_of([0, 1] * 3, splits=[0, 0, 0, 0, 2, -1], digests=[0, 1, 2, 3, 4, 4])
    assert split_dataset(dataset, SplitSettings(), 0).test.tolist() == [4, 5]


def test_data_that_is_all_duplicates_is_still_split():
    dataset = table_of([0, 1] * 10, digests=[0, 1] * 10)
    assert len(split_dataset(dataset, SplitSettings(), 0).test) == 4


@given(st.integers(0, 10_000), st.integers(0, 40))
def test_images_and_patients_keep_their_splits_as_the_data_changes(seed, removed):
    random = np.random.RandomState(seed)
    patients, labels = random.randint(90, size=200), random.randint(3, size=200)
    settings = SplitSettings(validation_fraction=0.2)
    before = table_of(labels[:140], patients=patients[:140])
    earlier = split_dataset(before, settings, seed)
    rows = random.permutation(np.arange(removed, 200))
    after = table_of(labels[rows], patients=patients[rows], digests=rows)

    later = split_dataset(after, settings, seed + 1, SplitHistory.of(before, earlier))

    for old, new in zip(vars(earlier).values(), vars(later).values(), strict=True):
        assert set(old) - set(range(removed)) <= set(rows[new])
        assert set(patients[old]) & set(patients[rows]) <= set(patients[rows[new]])


def test_new_images_are_held_out_at_the_same_rate():
    before, after = table_of(np.arange(300) % 3), table_of(np.arange(360) % 3)
    history = SplitHistory.of(before, split_dataset(before, SplitSettings(), 0))
    test = split_dataset(after, SplitSettings(), 0, history).test
    assert (np.sum(test < 300), np.sum(test >= 300)) == (60, 12)


def test_a_given_test_image_that_was_trained_on_stays_a_training_image():
    before = table_of([0, 1] * 4, splits=[0] * 6 + [2] * 2)
    after = table_of([0, 1] * 4, splits=[2, 0, 0, 0, 0, 0, 0, 2])
    history = SplitHistory.of(before, split_dataset(before, SplitSettings(), 0))
    assert split_dataset(after, SplitSettings(), 0, history).test.tolist() == [7]


def test_there_is_no_test_split_among_images_that_were_all_trained_on():
    before = table_of([0, 1] * 4, splits=[0] * 6 + [2] * 2)
    history = SplitHistory.of(before, split_dataset(before, SplitSettings(), 0))
    with pytest.raises(InputError, match="0 images that the earlier run did not see"):
        split_dataset(table_of([0, 1] * 3), SplitSettings(), 0, history)
