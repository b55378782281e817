"""Maps the aggregation settings to factories of `tff.aggregators`."""

from typing import Any

import tensorflow as tf
import tensorflow_federated as tff
from tensorflow_model_optimization.python.core.internal import tensor_encoding

from lct_tf.aggregators.compression import SMALLEST_COMPRESSED
from lct_tf.settings import AggregationSettings
from lct_tf.settings.aggregation import SECURE_SUM_BOUND

aggregators = tff.aggregators


def can_aggregate(settings: AggregationSettings, is_compact: bool) -> bool:
    """Tells whether TFF can aggregate so. It has no order statistics, and compresses last."""
    compresses_first = settings.compression_bits and (settings.is_private or is_compact)
    return not (settings.is_robust or compresses_first)


def sum_factory(settings: AggregationSettings) -> Any:
    if settings.secure_sum:  # As one vector, which compiles much sooner.
        return aggregators.concat_factory(aggregators.SecureSumFactory(SECURE_SUM_BOUND))
    if settings.compression_bits:
        return aggregators.EncodedSumFactory(lambda spec: _encoder(spec, settings.compression_bits))
    return aggregators.SumFactory()


def mean_factory(settings: AggregationSettings, expected_clients: int) -> Any:
    """Returns the factory for the mean, which treats a client's whole update as one vector."""
    if settings.is_private:
        factory = aggregators.DifferentiallyPrivateFactory.gaussian_fixed(
            settings.noise_multiplier, expected_clients, settings.update_clip_norm
        )
        factory = aggregators.concat_factory(factory)
    else:
        sizes = aggregators.SecureSumFactory(SECURE_SUM_BOUND, 0.0) if settings.secure_sum else None
        factory = aggregators.MeanFactory(sum_factory(settings), sizes)
        if settings.update_clip_norm:
            factory = aggregators.clipping_factory(settings.update_clip_norm, factory)
    if settings.zeroing_norm:
        factory = aggregators.zeroing_factory(settings.zeroing_norm, factory, norm_order=2.0)
    return factory


def _encoder(spec: tf.TensorSpec, bits: int) -> Any:
    """Returns a deterministic quantizing encoder, since TFF's own rounds at random."""
    stages = tensor_encoding.stages
    if spec.shape.num_elements() < SMALLEST_COMPRESSED:
        encoder = tensor_encoding.encoders.identity()
    else:
        levels = stages.UniformQuantizationEncodingStage(bits, stochastic=False)
        encoder = (
            tensor_encoding.core.EncoderComposer(stages.BitpackingEncodingStage(bits))
            .add_parent(levels, levels.ENCODED_VALUES_KEY)
            .add_parent(
                stages.FlattenEncodingStage(), stages.FlattenEncodingStage.ENCODED_VALUES_KEY
            )
            .make()
        )
    return tensor_encoding.encoders.as_gather_encoder(encoder, spec)
