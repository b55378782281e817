"""Samples the clients that take part in a round, and the examples that they use."""

import math
import random

import numpy as np

from lct_tf import seeds
from lct_tf.federated.privacy import sampling_rate
from lct_tf.settings import MethodSettings, Settings

CALIBRATION_IMAGES, _CALIBRATING_CLIENTS = 256, 32


def sample_cohort(client_sizes: np.ndarray, settings: Settings, round_number: int) -> list[int]:
    """Samples uniformly without replacement, and puts the largest client first.

    That order keeps the workers busy to the end. Updates are also added in it, whichever
    finishes first, since regrouping a float sum would change the result.
    """
    if settings.aggregation.is_private:
        # Poisson sampling, as the accounting assumes, and not from the seed, which is no secret.
        coins, rate = random.SystemRandom(), sampling_rate(settings)
        chosen = [client for client in range(len(client_sizes)) if coins.random() < rate]
    else:
        draws = seeds.generator(settings.method.seed, "cohort", round_number)
        fewest, most = settings.method.cohort_sizes
        chosen = draws.choice(len(client_sizes), draws.randint(fewest, most + 1), False).tolist()
    return sorted(chosen, key=lambda client: (-client_sizes[client], client))


def drawn_positions(
    size: int, method: MethodSettings, purpose: str, round_number: int, client: int
) -> np.ndarray:
    if (sizes := method.first_round_sizes) and (purpose, round_number) == ("draw", 1):
        draws = seeds.generator(method.seed, "first round", client)
        return np.sort(draws.permutation(size)[: draws.randint(sizes[0], sizes[1] + 1)])
    if method.local_fraction == 1:
        return np.arange(size)
    # Rounds go through shuffled epochs, so that every image has its turn.
    count = math.ceil(method.local_fraction * size)
    epoch, turn = divmod(round_number, size // count)
    order = seeds.generator(method.seed, purpose, epoch, client).permutation(size)
    return np.sort(order[turn * count : (turn + 1) * count])


def calibration_sample(client_sizes: np.ndarray, seed: int) -> dict[int, np.ndarray]:
    """Chooses a few images, by their positions, at each of a sample of clients."""
    draws = seeds.generator(seed, "calibration")
    clients = draws.permutation(len(client_sizes))[:_CALIBRATING_CLIENTS].tolist()
    each = CALIBRATION_IMAGES // len(clients)
    return {client: draws.permutation(client_sizes[client])[:each] for client in clients}


def faulty_clients(settings: Settings) -> set[int]:
    if not settings.partition.faulty_clients:
        return set()
    draws = seeds.generator(settings.method.seed, "faults")
    order = draws.permutation(settings.partition.clients or 1)
    return set(order[: settings.partition.faulty_clients].tolist())
