"""Accounts for the differential privacy that a run spends, and limits what its server knows."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from lct_tf import trees
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import AggregationSettings, Settings
from lct_tf.settings.accounting import unaccounted
from lct_tf.training import private_head
from lct_tf.trees import Arrays

_LARGEST_PLD_EPSILON = 100  # Beyond it PLD's numbers overflow, and the RDP bound is reported.
LACKS_PATIENTS = "lacks_patients"  # A key in the noisy sums: how many clients lack patient ids.
WITHOUT_NOISE = "without_noise"  # Marks an answer whose noise lies in another.


class NoisyTotal(NamedTuple):
    sums: Arrays
    counted: list[int]
    deviation: float  # The standard deviation of all its noise together.


def sampling_rate(settings: Settings) -> float:
    return settings.method.cohort_sizes[0] / (settings.partition.clients or 1)


def epsilon(settings: Settings, rounds: int) -> float:
    """Returns the client-level epsilon after so many rounds, under Poisson sampling."""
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
    """Adds a round to the ledger before it runs. A repeated round is counted again."""
    rounds = max((folder.ledger() or {}).get("noised_rounds", 0), rounds_done) + 1
    ledger = {
        "noised_rounds": rounds,
        "sampling_rate": sampling_rate(settings),
        "noise_multiplier": settings.aggregation.noise_multiplier,
        "delta": settings.aggregation.delta,
        "epsilon": epsilon(settings, rounds),
        "unit": "client",
    }
    _save(folder, settings, ledger)


def noise_deviation(settings: Settings) -> float:
    """Gives what each client adds under `--epsilon`: all the noise, or a share in a secure sum.

    Each client knows its own share, so those of the others must be enough.
    """
    sharers = (settings.partition.clients or 2) - 1 if settings.aggregation.secure_sum else 1
    return _whole_deviation(settings.aggregation) / math.sqrt(sharers)


def record_image_budget(folder: RunFolder, settings: Settings) -> None:
    """Accounts for adding or removing one image or patient, over all the noisy sums."""
    if folder.ledger():
        return
    import dp_accounting

    whole, delta = _whole_deviation(settings.aggregation), settings.aggregation.delta
    multipliers = {name: whole / math.sqrt(share) for name, share in private_head.SHARES.items()}
    events = [dp_accounting.GaussianDpEvent(each) for each in multipliers.values()]
    step = 1e-4 * settings.aggregation.epsilon
    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=step)
    spent = accountant.compose(dp_accounting.ComposedDpEvent(events)).get_epsilon(delta)
    ledger = {"noised_rounds": 1, "noise_multipliers": multipliers, "delta": delta}
    _save(folder, settings, ledger | {"epsilon": float(spent), "unit": "image"})


def noisy_total(answers: Iterable[tuple[int, Arrays]], settings: Settings) -> NoisyTotal:
    sums, counted, noises = trees.total([]), [], 0
    for client, answer in answers:
        sums = trees.total([sums, trees.branch(answer, "message")])
        counted.append(client)
        noises += WITHOUT_NOISE not in answer
    return NoisyTotal(sums, counted, noise_deviation(settings) * math.sqrt(noises))


def total_once(
    folder: RunFolder, settings: Settings, name: str, ask: Callable[[], NoisyTotal]
) -> NoisyTotal:
    """Asks the clients for a noisy total only if the run has never had it, and keeps it.

    Fresh noise would spend more than the ledger says, so a total that has been lost is an error.
    """
    store, ledger = folder.client_store("all"), folder.ledger() or {}
    had = ledger.get("totals", [])
    if not (name in had or store.holds(name)):
        sums, counted, deviation = ask()
        store.write(name, sums | {"counted": np.array(counted), "deviation": np.array(deviation)})
    sums = store.recall({"recall": [name]})
    # Phones name no patients.
    has_patients = sums.pop(LACKS_PATIENTS, 1) < 0.5 and (not had or ledger["unit"] == "patient")
    if name not in had:
        unit = "patient" if has_patients else "image"
        _save(folder, settings, ledger | {"totals": [*had, name], "unit": unit})
    # A total without a deviation of its own had its noise added in one place.
    deviation = float(sums.pop("deviation", noise_deviation(settings)))
    return NoisyTotal(sums, sums.pop("counted").tolist(), deviation)


def _save(folder: RunFolder, settings: Settings, ledger: dict[str, Any]) -> None:
    folder.save_json(folder.privacy_file, ledger | {"voided_because": unaccounted(settings)})


def _whole_deviation(settings: AggregationSettings) -> float:
    from dp_accounting.pld import common, privacy_loss_mechanism

    # The accountant rounds upwards, and should still stay within what was asked for.
    wanted = common.DifferentialPrivacyParameters(0.999 * settings.epsilon, settings.delta)
    mechanism = privacy_loss_mechanism.GaussianPrivacyLoss.from_privacy_guarantee(wanted)
    return float(mechanism.standard_deviation)


def known_class_shares(class_totals: np.ndarray, settings: Settings) -> np.ndarray:
    """Returns even shares in a private run, whose model must not depend on the true counts."""
    shares = class_totals / class_totals.sum()
    return np.full_like(shares, 1 / len(shares)) if settings.aggregation.privacy_flag else shares
