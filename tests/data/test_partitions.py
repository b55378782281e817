import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lct_tf import InputError
from lct_tf.data.partitions import dirichlet_owners, partition_dataset
from lct_tf.data.splits import split_dataset
from lct_tf.settings import DataSettings, PartitionSettings
from tests.data.samples import table_of


def deal(dataset, seed=0, **settings):
    splits = split_dataset(dataset, DataSettings(), seed)
    return partition_dataset(dataset, splits, PartitionSettings(**settings), seed)


@given(
    st.lists(st.integers(0, 4), min_size=40, max_size=200),
    st.sampled_from(["iid", "dirichlet"]),
    st.integers(1, 30),
    st.sampled_from([1e-9, 0.1, 1, 1e9]),
    st.integers(0, 2**32 - 1),
)
def test_every_example_goes_to_exactly_one_place(labels, kind, clients, beta, seed):
    dataset = table_of(labels)
    partition = deal(dataset, seed, partition=kind, clients=clients, beta=beta)
    held = [partition.rows_of(client) for client in range(clients)]

    assert sorted(np.concatenate([*held, partition.test])) == list(range(len(labels)))
    assert all(len(rows) for rows in held)
    for rows, counts in zip(held, partition.class_counts, strict=True):
        assert np.bincount(dataset.labels[rows], minlength=len(counts)).tolist() == counts.tolist()
    again = deal(dataset, seed, partition=kind, clients=clients, beta=beta)
    np.testing.assert_equal(vars(again), vars(partition))


def test_a_draw_that_starves_clients_is_repaired_and_announced(caplog):
    labels = np.repeat([0, 1], [1214, 3494])  # The sizes of PneumoniaMNIST's classes.
    partition = deal(table_of(labels), partition="dirichlet", clients=50, beta=0.1)
    assert partition.client_sizes.min() == 10
    assert "were moved" in caplog.text


@pytest.mark.parametrize("beta", [0.1, 5])
def test_shares_have_the_variance_of_a_dirichlet_distribution(beta):
    labels = np.repeat(np.arange(1000), 200)
    owners = dirichlet_owners(labels, 4, beta, np.random.RandomState(0))
    shares = (owners.reshape(1000, 200, 1) == np.arange(4)).mean(axis=1)
    assert shares.var() == pytest.approx(0.25 * 0.75 / (4 * beta + 1), rel=0.08)


def test_writers_stay_apart_and_each_is_split_80_20():
    dataset = table_of(np.arange(36) % 2, clients=np.repeat([0, 1, 2], [10, 25, 1]))
    partition = deal(dataset)
    assert partition.client_sizes.tolist() == [8, 20, 1]
    assert [set(dataset.clients[partition.rows_of(n)]) for n in range(3)] == [{0}, {1}, {2}]


def test_the_test_split_is_stratified_even_if_labels_are_sorted():
    dataset = table_of(np.repeat([0, 1, 2], [100, 50, 10]))
    assert np.bincount(dataset.labels[deal(dataset).test]).tolist() == [20, 10, 2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"partition": "natural"}, "needs a client"), ({"clients": 9}, "more than the 8")],
)
def test_impossible_partitions_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        deal(table_of(np.arange(10) % 2), **settings)
