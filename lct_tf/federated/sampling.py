"""Which clients take part in a round."""

import random

import numpy as np

from lct_tf import seeds
from lct_tf.federated.privacy import sampling_rate
from lct_tf.settings import Settings


def sample_cohort(client_sizes: np.ndarray, settings: Settings, round_number: int) -> list[int]:
    """A uniform sample without replacement, largest client first.

    That order keeps the workers busy to the end. Updates are also added in it, whichever
    finishes first, since regrouping a float sum would change the result.
    """
    if settings.aggregation.is_private:
        # Each by its own coin, as the accounting assumes, and in secret: the seed is no secret.
        coins, rate = random.SystemRandom(), sampling_rate(settings)
        chosen = [client for client in range(len(client_sizes)) if coins.random() < rate]
    else:
        draws = seeds.generator(settings.method.seed, "cohort", round_number)
        fewest, most = settings.method.cohort_sizes
        chosen = draws.choice(len(client_sizes), draws.randint(fewest, most + 1), False).tolist()
    return sorted(chosen, key=lambda client: (-client_sizes[client], client))


def faulty_clients(settings: Settings) -> set[int]:
    order = seeds.generator(settings.method.seed, "faults").permutation(
        settings.partition.clients or 1
    )
    return set(order[: settings.partition.faulty_clients].tolist())
