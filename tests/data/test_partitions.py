import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp

from lct_tf import InputError
from lct_tf.data.partitioners import by_dirichlet
from lct_tf.data.partitions import partition_dataset
from lct_tf.data.splits import split_dataset
from lct_tf.settings import PartitionSettings, SplitSettings
from tests.data.samples import table_of


def deal(dataset, seed=0, **settings):
    splits = split_dataset(dataset, SplitSettings(), seed)
    return partition_dataset(dataset, splits, PartitionSettings(**settings), seed)


@given(
    st.lists(st.integers(0, 4), min_size=40, max_size=200),
    st.sampled_from(["iid", "dirichlet", "quantity"]),
    st.integers(1, 30),
    st.sampled_from([1e-9, 0.1, 1, 1e9]),
    st.integers(0, 2**32 - 1),
)
def test_every_example_goes_to_exactly_one_place(labels, kind, clients, beta, seed):
    dataset = table_of(labels)
    partition = deal(dataset, seed, partition=kind, clients=clients, beta=beta)
    held = [partition.share(client, seed).rows for client in range(clients)]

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
    owners = by_dirichlet(labels, 4, beta, np.random.RandomState(0))
    shares = (owners.reshape(1000, 200, 1) == np.arange(4)).mean(axis=1)
    assert shares.var() == pytest.approx(0.25 * 0.75 / (4 * beta + 1), rel=0.08)


def test_writers_stay_apart_and_each_is_split_80_20():
    dataset = table_of(np.arange(36) % 2, clients=np.repeat([0, 1, 2], [10, 25, 1]))
    partition = deal(dataset)
    assert partition.client_sizes.tolist() == [8, 20, 1]
    assert [set(dataset.clients[partition.share(n, 0).rows]) for n in range(3)] == [{0}, {1}, {2}]


def test_the_test_split_is_stratified_even_if_labels_are_sorted():
    dataset = table_of(np.repeat([0, 1, 2], [100, 50, 10]))
    assert np.bincount(dataset.labels[deal(dataset).test]).tolist() == [20, 10, 2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"partition": "natural"}, "needs a client"),
        ({"clients": 9}, "more than the 8"),
        ({"partition": "classes", "classes_per_client": 3}, "between 1 and 2"),
        ({"partition": "vitfl-2"}, "needs 10 classes"),
    ],
)
def test_impossible_partitions_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        deal(table_of(np.arange(10) % 2), **settings)


@given(st.integers(4, 12), st.integers(2, 6), st.integers(0, 1000))
def test_each_client_gets_exactly_its_number_of_classes(clients, each, seed):
    dataset = table_of(np.arange(600) % 6)
    partition = deal(dataset, seed, partition="classes", clients=clients, classes_per_client=each)
    assert np.count_nonzero(partition.class_counts, axis=1).tolist() == [each] * clients
    assert sorted([*partition.train, *partition.test]) == list(range(600))


@pytest.mark.parametrize(
    ("split", "classes", "ks"), [(1, [10] * 5, 0), (2, [4, 4, 4, 4, 2], 0.65), (3, [2] * 5, 1)]
)
def test_vit_fl_splits_have_the_papers_ks_statistics(split, classes, ks):
    partition = deal(table_of(np.arange(1000) % 10), partition=f"vitfl-{split}")
    assert np.count_nonzero(partition.class_counts, axis=1).tolist() == classes
    assert partition.client_sizes.tolist() == [160] * 5
    labels = [partition.share(client, 0).labels for client in range(5)]
    pairs = itertools.combinations(labels, 2)
    by_scipy = np.mean([ks_2samp(*pair, method="asymp").statistic for pair in pairs])
    assert [partition.ks_statistic(), by_scipy] == pytest.approx([ks, ks])


def test_quantity_skew_leaves_the_classes_mixed():
    partition = deal(table_of(np.arange(50_000) % 10), partition="quantity", clients=5, beta=1)
    assert partition.client_sizes.max() > 3 * partition.client_sizes.min()
    assert partition.ks_statistic() < 0.1


def test_label_noise_rises_from_the_first_client_to_the_last():
    dataset = table_of(np.arange(30_000) % 4)
    partition = deal(dataset, partition="iid", clients=3, label_noise=0.4)
    shares = [partition.share(client, 0) for client in range(3)]
    wrong = [np.mean(share.labels != dataset.labels[share.rows]) for share in shares]
    assert wrong == pytest.approx([0, 0.2, 0.4], abs=0.02)


def test_image_noise_rises_likewise_and_is_the_same_in_every_round():
    grey = np.full((300, 8, 8, 1), 128, np.uint8)
    partition = deal(table_of(np.arange(300) % 2), partition="iid", clients=3, image_noise=1)
    seen = [partition.share(client, 0).images(grey) for client in range(3)]
    assert [images.std() for images in seen] == pytest.approx([0, 20, 40], abs=1)
    np.testing.assert_array_equal(partition.share(2, 0).images(grey), seen[2])
