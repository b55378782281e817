"""The round in which nobody trains, and the last layer is solved from all clients' sums."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lct_tf import trees
from lct_tf.errors import DivergenceError
from lct_tf.federated.holdings import Holdings
from lct_tf.federated.runner import Runner
from lct_tf.federated.worker import Worker
from lct_tf.training.losses import weights_of_classes
from lct_tf.training.solved_head import solve_head
from lct_tf.trees import Arrays


def solve(
    runner: Runner, holdings: Holdings, weights: Arrays, on_client: Callable[[float], None]
) -> tuple[Arrays, dict[str, Any]]:
    """The weights to replace, and the round's record.

    After long training the solved layer can be the worse one, so the clients try both.
    """
    partition = holdings.partition
    shares = [holdings.own(client) for client in range(len(partition.client_names))]
    total: Arrays = {}
    for sums in runner.map(Worker.feature_sums, ((weights, share) for share in shares)):
        total = {name: total.get(name, 0) + array for name, array in sums.items()}
        on_client(1 / len(shares))
    if not trees.all_finite(total):
        raise DivergenceError(
            "The global model's outputs are not finite. Try a lower --learning_rate."
        )
    class_weights = np.asarray(
        weights_of_classes(holdings.settings.training, partition.class_shares)
    )
    head = solve_head(total, class_weights)
    calls = ((weights, head, share) for share in shares)
    hits = np.sum(list(runner.map(Worker.hits_by_class, calls)), axis=0)
    trained, solved = hits @ class_weights
    return head if solved >= trained else {}, {
        "clients": len(shares),
        "examples": 0,
        "uplink_bytes": len(shares) * sum(array.nbytes for array in (*total.values(), hits)),
        "head": "solved" if solved >= trained else "trained",
    }
