"""What happens to the clients' messages on their way into the global model."""

import dataclasses

from lct_tf.options import Options, option

_WITHOUT_TFF = ("aggregator",)
_GUARDS = ("noise_multiplier", "aggregator", "zeroing_norm", "clipping_norm")
SECURE_SUM_BOUND = 2.0**22  # For a change times the client's size. 32 bits then resolve 0.002.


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
    clipping_norm: float = option(0.0, "Scale an update down to at most this norm.", at_least=0)
    compression_bits: int = option(
        0, "Send large tensors in this many bits.", at_least=0, at_most=16
    )
    secure_sum: bool = option(
        False, "Sum updates securely: by SecAgg+ at real sites, else simulated."
    )
    noise_multiplier: float = option(
        0.0,
        "User-level differential privacy: noise of this times --clipping_norm is added to the sum.",
        at_least=0,
    )
    delta: float = option(1e-5, "The delta at which epsilon is reported.", above=0, below=1)

    @property
    def is_private(self) -> bool:
        return self.noise_multiplier > 0

    @property
    def is_robust(self) -> bool:
        return self.aggregator != "mean"

    def cut_of(self, clients: int) -> int:
        """How many values the median or the trimmed mean leaves out at each end."""
        most = (clients - 1) // 2
        return most if self.aggregator == "median" else min(round(self.trim * clients), most)

    def flags(self) -> list[str]:
        """Those that are on."""
        return self._on(*_GUARDS, "secure_sum", "compression_bits")

    def guards(self) -> list[str]:
        """Those that are on, and bound what one client can do to the model."""
        return self._on(*_GUARDS)

    def promises(self) -> list[str]:
        """The guards, and any secure sum."""
        return self._on(*_GUARDS, "secure_sum")

    def tff_flags(self) -> list[str]:
        return [flag for flag in self.flags() if flag not in self._on(*_WITHOUT_TFF)]

    def _on(self, *names: str) -> list[str]:
        return [f"--{n}" for n in names if getattr(self, n) != getattr(AggregationSettings, n)]
