"""Aggregators combine the clients' updates into one, on either engine and on every backend."""

from lct_tf.aggregators.clipping import Clipping, Zeroing
from lct_tf.aggregators.gaussian import GaussianMean
from lct_tf.aggregators.mean import Aggregator, Mean
from lct_tf.aggregators.robust import TrimmedMean
from lct_tf.settings import AggregationSettings


def build_aggregator(settings: AggregationSettings, expected_clients: int) -> Aggregator:
    """Chains the aggregators that the settings ask for. Zeroing comes before clipping."""
    aggregator: Aggregator = TrimmedMean(settings.cut_of) if settings.is_robust else Mean()
    if settings.is_private:
        deviation = settings.noise_multiplier * settings.update_clip_norm
        aggregator = GaussianMean(deviation, expected_clients)
    if settings.update_clip_norm:
        aggregator = Clipping(settings.update_clip_norm, aggregator)
    return Zeroing(settings.zeroing_norm, aggregator) if settings.zeroing_norm else aggregator
