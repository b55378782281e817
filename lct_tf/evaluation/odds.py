"""Counts histograms of log-odds, which clients can sum, and which give AUC and thresholds."""

import numpy as np

ODDS_SCALE = 12
LEAST_PROBABILITY = 1e-37  # Near the smallest float32 that is not rounded to zero.


def count_odds(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns histograms of each class's log-odds, on its negatives and on its positives."""
    classes = np.arange(logits.shape[1])
    counts = np.zeros((len(classes), 2, odds_bin_count(len(classes))), np.int64)
    np.add.at(counts, (classes, (labels[:, None] == classes).astype(int), odds_bins(logits)), 1)
    return counts


def odds_bin_count(classes: int) -> int:
    """Returns the number of bins. Two classes get more, as a threshold is chosen from them."""
    return 4096 if classes == 2 else 512


def odds_bins(logits: np.ndarray) -> np.ndarray:
    squeezed, count = np.tanh(log_odds(logits) / ODDS_SCALE), odds_bin_count(logits.shape[1])
    return ((squeezed + 1) * count / 2).astype(int).clip(0, count - 1)


def odds_edges(classes: int) -> np.ndarray:
    """Returns the lowest log-odds of each bin."""
    squeezed = np.linspace(-1, 1, odds_bin_count(classes), endpoint=False)
    return ODDS_SCALE * np.arctanh(squeezed.clip(-1 + 1e-9))


def areas_of(odds_counts: np.ndarray) -> list[float | None]:
    """Computes each class's ROC AUC from histograms, counting images in one bin as ties."""
    return [
        float(own @ (others.cumsum() - others / 2) / pairs)
        if (pairs := own.sum() * others.sum())
        else None
        for others, own in odds_counts
    ]


def log_odds(logits: np.ndarray) -> np.ndarray:
    """Computes log-odds, because confident probabilities round to 1 and the ties spoil AUC."""
    from scipy.special import logsumexp

    logits = logits.astype(np.float64)
    is_top = np.arange(logits.shape[1]) == logits.argmax(axis=1)[:, None]
    log_total = logsumexp(logits, axis=1, keepdims=True)
    rest_of_top = logsumexp(np.where(is_top, -np.inf, logits), axis=1, keepdims=True)
    rest = log_total + np.log1p(-np.exp(logits - log_total) * ~is_top)
    return logits - np.where(is_top, rest_of_top, rest)
