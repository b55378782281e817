"""In a private run, removing one image or patient moves no other between splits."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lct_tf.backends.phones.roster import Phone
from lct_tf.configuration import on_phones
from lct_tf.configuration.resolving import choices
from lct_tf.data.splits import split_dataset
from lct_tf.settings import Settings
from tests.data.samples import table_of

PRIVATE = {"noise_multiplier": 1.0, "update_clip_norm": 1.0, "validation_fraction": 0.2}


def part(dataset, rows):
    columns = "labels", "splits", "clients", "patients", "digests"
    return dataclasses.replace(dataset, **{name: getattr(dataset, name)[rows] for name in columns})


@given(st.integers(0, 2**32 - 1), st.sampled_from([0, 0.5, 1]), st.booleans())
def test_no_unit_moves_another_whatever_the_order(seed, share_with_patient, are_local):
    random, count = np.random.RandomState(seed), 300
    patients = np.where(random.rand(count) < share_with_patient, random.randint(99, size=count), -1)
    labels, clients, digests = (random.randint(most, size=count) for most in (3, 4, 400))
    dataset = table_of(labels, clients, patients, digests=digests)  # Some are duplicates.
    settings = Settings.pick(choices(PRIVATE | {"local_patient_ids": are_local}, None)[1]).splits
    whole = split_dataset(dataset, settings, seed).by_row(count)
    assert set(whole) == {0, 1, 2}

    unit = np.where(patients < 0, -1 - np.arange(count), patients * 4 + clients * are_local)
    assert all(len(set(whole[unit == each])) == 1 for each in unit)
    for is_gone in unit == unit[0], np.arange(count) == 0, clients == 0:
        rows = random.permutation(np.flatnonzero(~is_gone))
        without = split_dataset(part(dataset, rows), settings, seed).by_row(len(rows))
        np.testing.assert_array_equal(without, whole[rows])


def test_the_shares_are_those_asked_for():
    settings = Settings.pick(choices(PRIVATE, None)[1]).splits
    splits = split_dataset(table_of(np.arange(10_000) % 2), settings, 0).by_row(10_000)
    assert np.bincount(splits) / 10_000 == pytest.approx([0.64, 0.16, 0.2], abs=0.015)


def test_a_phones_photographs_are_held_out_by_independent_draws(backbone):
    options = {"phones": True, "classes": "a,b", "epsilon": 4.0, "backbone": str(backbone)}
    splits = on_phones.draft(options).settings.splits

    def held_out(token, count):
        return np.isin(range(count), Phone(1, str(token), [count, 5]).rows(splits)["test"])

    eight = np.array([held_out(token, 8) for token in range(3000)])
    np.testing.assert_array_equal([held_out(token, 7) for token in range(3000)], eight[:, :7])
    # No position is special, so it does not matter which photograph is the one removed.
    assert eight.mean(axis=0) == pytest.approx(0.2, abs=0.03)
    assert np.corrcoef(eight.T) == pytest.approx(np.eye(8), abs=0.07)
