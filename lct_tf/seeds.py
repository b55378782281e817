"""Every random choice derives from the run's seed, a purpose and a position, and nothing else."""

import zlib

import numpy as np


def generator(seed: int, purpose: str, *position: int) -> np.random.RandomState:
    # Unlike Generator, RandomState promises the same stream in every NumPy release.
    return np.random.RandomState(np.random.MT19937(_sequence(seed, purpose, position)))


def stateless_seed(seed: int, purpose: str, *position: int) -> np.ndarray:
    """Returns the pair of integers that TensorFlow's stateless random ops take."""
    return _sequence(seed, purpose, position).generate_state(2).astype(np.int64)


def _sequence(seed: int, purpose: str, position: tuple[int, ...]) -> np.random.SeedSequence:
    return np.random.SeedSequence([seed, zlib.crc32(purpose.encode()), *position])
