"""Differential privacy: the budget that a run has spent, and what its server may know."""

import numpy as np

from lct_tf.data.partitions import Partition
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import Settings

_LARGEST_PLD_EPSILON = 100  # Beyond it PLD's numbers overflow, and the RDP bound is reported.


def sampling_rate(settings: Settings) -> float:
    return settings.method.cohort_sizes[0] / (settings.partition.clients or 1)


def epsilon(settings: Settings, rounds: int) -> float:
    """Accounts for adding or removing one client with all its images, under Poisson sampling."""
    import dp_accounting

    noise = dp_accounting.GaussianDpEvent(settings.aggregation.noise_multiplier)
    event = dp_accounting.PoissonSampledDpEvent(sampling_rate(settings), noise)
    delta = settings.aggregation.delta
    bound = dp_accounting.rdp.RdpAccountant().compose(event, rounds).get_epsilon(delta)
    if bound > _LARGEST_PLD_EPSILON:
        return float(bound)
    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=1e-4 * max(bound, 1))
    return float(min(bound, accountant.compose(event, rounds).get_epsilon(delta)))


def spend_a_round(folder: RunFolder, settings: Settings, rounds_done: int) -> None:
    """Counts a round before it runs. One that is done again counts twice: it may have been seen."""
    rounds = max((folder.privacy() or {}).get("noised_rounds", 0), rounds_done) + 1
    ledger = {
        "noised_rounds": rounds,
        "sampling_rate": sampling_rate(settings),
        "noise_multiplier": settings.aggregation.noise_multiplier,
        "delta": settings.aggregation.delta,
        "epsilon": epsilon(settings, rounds),
    }
    folder.save_json(folder.privacy_file, ledger)


def known_class_shares(partition: Partition, settings: Settings) -> np.ndarray:
    """Returns even shares in a private run, whose model must not depend on the true counts."""
    shares = partition.class_shares
    return np.full_like(shares, 1 / len(shares)) if settings.aggregation.is_private else shares
