import numpy as np
import pytest

from lct_tf.data.partitions import Partition
from lct_tf.federated.plan import global_weights
from lct_tf.federated.rounds import Federation
from lct_tf.federated.worker import Worker
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.settings import Settings
from tests import toys


class LinearSpec:
    classes = 2
    build = staticmethod(toys.linear_model)


class OwnProcess:
    def __init__(self, worker):
        self.map = lambda method, calls: (method(worker, *call) for call in calls)


@pytest.mark.parametrize(("threshold", "kept"), [(2.5, "trained"), (200, "solved")])
def test_the_solved_head_is_kept_only_if_it_fits_the_clients_images_better(threshold, kept):
    # The outlier drags the solved boundary far from the gap between 2 and 3.
    images = np.uint8([[shade, 0] for shade in (1, 2, 2, 2, 3, 4, 5, 250)]).reshape(8, 1, 1, 2)
    labels, nothing = np.repeat([0, 1], 4), np.zeros(0, int)
    partition = Partition(
        np.arange(8),
        labels,
        np.array([0, 4, 8]),
        np.array(["a", "b"]),
        4 * np.eye(2),
        np.zeros(2),
        nothing,
        nothing,
    )
    settings = Settings.pick({"rounds": 2, "solve_head": True})
    bias = np.float32([threshold, 0])
    state = {
        "algorithm/weights/trainable/head.kernel": np.float32([[0, 1], [0, 0]]),
        "algorithm/weights/trainable/head.bias": bias,
    }
    runner = OwnProcess(Worker(images, LinearSpec(), None))

    after, record = Federation(None, runner, settings, partition, labels).run_round(
        Checkpoint(1, state, {})
    )

    assert record["head"] == kept
    assert np.array_equal(global_weights(after.state)["trainable/head.bias"], bias) == (
        kept == "trained"
    )
