import numpy as np
import pytest

from lct_tf.federated import last_layer
from lct_tf.federated.holdings import Holdings
from lct_tf.federated.worker import Worker
from lct_tf.settings import Settings
from tests import toys


class LinearSpec:
    classes = 2
    build = staticmethod(toys.linear_model)

    def fitted_to(self, weights):
        return self


class OwnProcess:
    def __init__(self, worker):
        self.map = lambda method, calls: (method(worker, *call) for call in calls)


@pytest.mark.parametrize(("threshold", "kept"), [(2.5, "trained"), (200, "solved")])
def test_the_solved_head_is_kept_only_if_it_fits_the_clients_images_better(threshold, kept):
    # The outlier drags the solved boundary far from the gap between 2 and 3.
    images = np.uint8([[shade, 0] for shade in (1, 2, 2, 2, 3, 4, 5, 250)]).reshape(8, 1, 1, 2)
    labels = np.repeat([0, 1], 4)
    holdings = Holdings(toys.partition([4, 4], labels), Settings.pick({}))
    weights = {
        "trainable/head.kernel": np.float32([[0, 1], [0, 0]]),
        "trainable/head.bias": np.float32([threshold, 0]),
    }
    runner = OwnProcess(Worker(images, LinearSpec(), None))

    changes, record = last_layer.solve(runner, holdings, weights, lambda share: None)

    assert record["head"] == kept
    assert bool(changes) == (kept == "solved")
