import numpy as np

from lct_tf.federated.holdings import Holdings, rarest_first
from lct_tf.settings import Settings
from tests import toys

PARTITION = toys.partition([20, 40, 4], np.repeat([0, 1, 2], [20, 40, 4]))


def test_every_client_gets_the_same_share_of_each_other():
    holdings = Holdings(PARTITION, Settings.pick({"shared_fraction": 0.25}))
    labels = [np.concatenate([part.labels for part in holdings.of(n, 1)]) for n in range(3)]
    assert [np.bincount(each).tolist() for each in labels] == [[20, 10, 1], [5, 40, 1], [5, 10, 4]]


def test_generated_labels_level_the_rarest_known_classes():
    labels = rarest_first(np.array([5, 0, 2, 0]), np.array([True, True, True, False]), 6)
    assert np.bincount(labels).tolist() == [0, 4, 2]


def test_only_small_or_struggling_clients_are_topped_up():
    shapes = {1: (16 + 3, 1), 2: (1, 1), 3: (1, 4)}
    decoder = {f"trainable/decoder_{n}.kernel": np.ones(shape) for n, shape in shapes.items()}
    decoder |= {f"trainable/decoder_{n}.bias": np.ones(shape[1]) for n, shape in shapes.items()}
    holdings = Holdings(PARTITION, Settings.pick({"top_up": 20, "top_up_below": 0.5}), decoder)

    def sizes(client, accuracy):
        return [len(part.labels) for part in holdings.of(client, 1, accuracy)]

    assert (sizes(0, 0.9), sizes(2, 0.9), sizes(1, 0.4)) == ([20], [4, 16], [40, 20])
