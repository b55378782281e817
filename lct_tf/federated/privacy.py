"""The privacy that a run has spent."""

import numpy as np

from lct_tf.data.partitions import Partition
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import Settings


def sampling_rate(settings: Settings) -> float:
    return settings.method.cohort_sizes[0] / (settings.partition.clients or 1)


def epsilon(settings: Settings, rounds: int) -> float:
    """For adding or removing one client with all its images."""
    import dp_accounting

    noise = dp_accounting.GaussianDpEvent(settings.aggregation.noise_multiplier)
    accountant = dp_accounting.rdp.RdpAccountant()
    accountant.compose(dp_accounting.PoissonSampledDpEvent(sampling_rate(settings), noise), rounds)
    return float(accountant.get_epsilon(settings.aggregation.delta))


def spend_a_round(folder: RunFolder, settings: Settings, rounds_done: int) -> None:
    """Call before the round. One that is done again counts twice: it may have been seen."""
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
    """What the server may know. In a private run clients keep their counts to themselves."""
    shares = partition.class_shares
    return np.full_like(shares, 1 / len(shares)) if settings.aggregation.is_private else shares
