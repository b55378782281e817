"""Declares the options for aggregating the clients' updates, and for privacy."""

import dataclasses

from lct_tf.options import Options, option

SECURE_SUM_BOUND = 2.0**22  # Bounds a change times the client's size. 32 bits then resolve 0.002.


@dataclasses.dataclass(frozen=True)
class AggregationSettings(Options):
    """Aggregation and privacy"""

    aggregator: str = option(
        "mean",
        "How updates are combined. The median and the trimmed mean withstand faulty clients.",
        choices=("mean", "median", "trimmed"),
    )
    trim: float = option(
        0.2, "The share of clients cut at each end by trimmed.", above=0, below=0.5
    )
    zeroing_norm: float = option(0.0, "Drop an update whose norm is above this.", at_least=0)
    update_clip_norm: float = option(0.0, "Scale an update down to at most this norm.", at_least=0)
    compression_bits: int = option(
        0, "Send large tensors in this many bits.", at_least=0, at_most=16
    )
    secure_sum: bool = option(
        False, "Sum updates securely: by SecAgg+ at real sites, else simulated."
    )
    noise_multiplier: float = option(
        0.0,
        "Differential privacy for each client: adds noise of this times --update_clip_norm.",
        at_least=0,
    )
    epsilon: float = option(
        0.0,
        "Differential privacy for each image, or each patient where the data has them: clients add "
        "noise to the sums from which the last layer of a frozen model is solved.",
        at_least=0,
        at_most=100,
    )
    delta: float = option(1e-5, "The delta at which epsilon is reported.", above=0, below=1)
    public_start: bool = option(
        False,
        "Declare that all that the first weights and any teacher learned from is public. A private "
        "run needs this for a checkpoint or backbone of your own, and for a --start or --teacher "
        "run that did not learn from a published dataset alone.",
    )

    @property
    def is_private(self) -> bool:
        return self.noise_multiplier > 0

    @property
    def privacy_flag(self) -> str | None:
        """Names the option, if any, under which nothing but noisy sums may shape the model."""
        return "--noise_multiplier" if self.is_private else "--epsilon" if self.epsilon else None

    @property
    def hides_sums(self) -> bool:
        """Tells whether `epsilon` adds enough noise to stand in for a site's consent."""
        return 0 < self.epsilon <= 10 and self.delta <= 1e-4

    @property
    def is_robust(self) -> bool:
        return self.aggregator != "mean"

    def cut_of(self, clients: int) -> int:
        """Counts the values that the median or the trimmed mean leaves out at each end."""
        most = (clients - 1) // 2
        return most if self.aggregator == "median" else min(round(self.trim * clients), most)

    @property
    def is_guarded(self) -> bool:
        """Tells whether anything bounds what one client can do to the model."""
        return bool(self.is_private or self.is_robust or self.zeroing_norm or self.update_clip_norm)
