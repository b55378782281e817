"""The runs that are recorded of each release, with their options."""

from typing import NamedTuple

from tests.release.recordings import PLACEHOLDER


class Run(NamedTuple):
    stop_after: int  # The round after which Ctrl-C is pressed.
    options: dict
    loses_round: bool = False  # Its last checkpoint is deleted, as if it was killed in that round.


class Runs(NamedTuple):
    finished: dict
    commands: str  # Their output for the finished run is recorded.
    simulated: dict[str, Run]
    at_sites: dict[str, Run]
    on_phones: dict[str, Run]


_CODE, _DATA = f"{PLACEHOLDER}/own_code.py", f"{PLACEHOLDER}/data"
WITH_BATCH_NORM = f"{_CODE}:convolutional"
BACKBONE = f"{PLACEHOLDER}/mobilenet.tflite"

_SHORT = {"rounds": 4, "local_epochs": 1, "learning_rate": 0.05, "batch_size": 16}
_TINY = _SHORT | {"model": WITH_BATCH_NORM, "dataset": f"{_DATA}/digits.npz", "clients": 3}
_FOLDERS = _TINY | {"dataset": f"{_DATA}/folders", "engine": "direct"}
_SITES = {"sites": "north,south", "patience": 300}
# With every client in every round and next to no noise, even a private run repeats.
_NEXT_TO_NO_NOISE = {"model": f"{_CODE}:sequential", "noise_multiplier": 1e-5, "clipping_norm": 0.3}

_C28A4A9 = Runs(
    finished=_FOLDERS,
    commands="federate train compare reproduce export evaluate predict report data models",
    simulated={
        # The release's int8 form of so brief a run is poor, and would stop it before its result.
        "default": Run(
            1,
            {"clients": 3, "rounds": 3, "local_epochs": 0.2, "learning_rate": 0.02}
            | {"max_int8_drop": 1, "engine": "tff"},
        ),
        "scaffold": Run(
            2,
            _TINY
            | {"algorithm": "scaffold", "clients": 4, "clients_per_round": 3}
            | {"keep": "best", "engine": "tff"},
        ),
        "cwt": Run(
            2,
            _SHORT
            | {"algorithm": "cwt", "model": WITH_BATCH_NORM, "engine": "direct"}
            | {"dataset": f"{_DATA}/flat", "labels": f"{_DATA}/labels.csv"},
        ),
        "fedrev": Run(
            2,
            _TINY
            | {"algorithm": "fedrev", "model": f"{PLACEHOLDER}/own_transformer.py:build"}
            | {"rounds": 3, "local_epochs": 3, "prune_every": 1, "prune_sigmas": 0.5}
            | {"engine": "tff"},
        ),
        "top_up": Run(
            2, _TINY | {"top_up": 80, "top_up_below": 0.9, "vae_rounds": 1, "engine": "direct"}
        ),
        "distill": Run(
            2, _FOLDERS | {"algorithm": "distill", "teacher": f"{PLACEHOLDER}/runs/finished"}
        ),
        "private": Run(2, _TINY | _NEXT_TO_NO_NOISE | {"engine": "tff"}, loses_round=True),
        "own_code": Run(
            2,
            _TINY
            | {"model": f"{_CODE}:sequential", "algorithm": f"{_CODE}:algorithm"}
            | {"engine": "direct"},
        ),
    },
    at_sites={
        "sites": Run(
            2,
            _SHORT
            | _SITES
            | {"classes": "zero,one,two", "model": WITH_BATCH_NORM, "algorithm": "scaffold"},
        )
    },
    on_phones={},
)

_SCANS = {"dataset": f"{_DATA}/scans", "engine": "direct"}
_DEALT = _SCANS | {"clients": 3}
_CLASSES = {"classes": "eight,three"}
_MUON = {"algorithm": "muon", "rounds": 4, "image_size": 8, "max_int8_drop": 1}
_PHOTOS = {"backbone": BACKBONE, "image_size": 16, "max_int8_drop": 1}
# Clients store their noisy sums, so the round gives the same weights when it is done again.
_EPSILON = _PHOTOS | {"epsilon": 8}
_PARTITION = {"partition_file": f"{PLACEHOLDER}/partition.json"}

_A4309DD = Runs(
    finished=_SHORT
    | _DEALT
    | {"model": WITH_BATCH_NORM, "image_size": 8, "rounds": 8, "validation_fraction": 0.2}
    | {"positive_class": "eight", "min_sensitivity": 0.8},
    commands="train export evaluate predict report data",
    simulated={
        "muon": Run(2, _DEALT | _MUON | {"model": f"{_CODE}:sequential"}),
        # This has the default model, for which Muon's state would take 3 MB.
        "fast_model": Run(
            1,
            _DEALT
            | _MUON
            | {"algorithm": "fedavg", "rounds": 5, "local_epochs": 1, "solve_head": False},
        ),
        # The first keeps its first round, which was best, so the second shows the later ones.
        "photos": Run(2, _DEALT | _PHOTOS | {"rounds": 4}),
        "photos_last": Run(2, _DEALT | _PHOTOS | {"rounds": 4, "keep": "last"}),
        "epsilon": Run(1, _DEALT | _EPSILON, loses_round=True),
        "private": Run(
            2, _SHORT | _DEALT | _NEXT_TO_NO_NOISE | {"image_size": 8}, loses_round=True
        ),
        "personalized": Run(
            2,
            _SHORT
            | _SCANS
            | _PARTITION
            | {"model": WITH_BATCH_NORM, "image_size": 8, "algorithm": "fedper"},
        ),
    },
    at_sites={
        "sites": Run(
            2, _SHORT | _SITES | _CLASSES | {"model": WITH_BATCH_NORM, "algorithm": "scaffold"}
        ),
        "private-sites": Run(1, _SITES | _CLASSES | _EPSILON, loses_round=True),
    },
    on_phones={
        "phones": Run(2, _CLASSES | _MUON | {"model": f"{_CODE}:sequential"}),
        "private-phones": Run(1, _CLASSES | _EPSILON, loses_round=True),
    },
)

RUNS = {"c28a4a9": _C28A4A9, "a4309dd": _A4309DD}
