"""Making a run's TFLite files in the workers, which keep the converter's output to themselves."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lct_tf.data.partitions import Partition
from lct_tf.errors import RunError
from lct_tf.export import flatbuffer, quantize
from lct_tf.export.checksum import with_checksum
from lct_tf.export.convert import to_float_model
from lct_tf.export.labels import with_labels
from lct_tf.export.ranges import Ranges
from lct_tf.federated import on_device
from lct_tf.federated.calibration import calibrate, calibration_shares, made_up_share
from lct_tf.federated.privacy import known_class_shares
from lct_tf.federated.runner import Runner
from lct_tf.federated.worker import Worker
from lct_tf.models.network import Network
from lct_tf.runs.config import RunConfig
from lct_tf.trees import Arrays

_QUANTIZERS = {"int8": quantize.to_int8, "integer": quantize.to_integer_only}


@dataclasses.dataclass
class Exporter:
    runner: Runner
    config: RunConfig
    weights: Arrays
    class_shares: np.ndarray
    calibration: str
    find_ranges: Callable[[bytes], Ranges]  # Of a float model.

    @classmethod
    def at_clients(
        cls,
        runner: Runner,
        config: RunConfig,
        partition: Partition,
        weights: Arrays,
        calibration: str = "minmax",
    ) -> "Exporter":
        """Calibrated by simulated clients."""
        settings = config.settings

        def find_ranges(float_model: bytes) -> Ranges:
            if settings.aggregation.is_private:  # Clients' ranges would void the guarantee.
                shares = [made_up_share(config.image_shape)]
            else:
                shares = calibration_shares(partition, settings.method.seed)
            return calibrate(runner, float_model, shares, calibration)

        class_shares = known_class_shares(partition, settings)
        return cls(runner, config, weights, class_shares, calibration, find_ranges)

    def export(self, form: str) -> bytes:
        if form == "trainable":
            content = self._run(_trainable, self.config, self.weights, self.class_shares)
        elif form in _QUANTIZERS:
            content = self._run(_quantized, form, self.float_model, self.ranges, self._title)
        else:
            content = self._run(_unquantized, self.weights, form == "float16", self._title)
        return with_checksum(with_labels(content, self.config.class_names))

    @property
    def _title(self) -> str:
        return f"{self.config.model_name} on {self.config.dataset_name}"

    @functools.cached_property
    def float_model(self) -> bytes:
        return self._run(_float_model, self.weights)

    @functools.cached_property
    def ranges(self) -> Ranges:
        return self.find_ranges(self.float_model)

    def _run(self, task: Any, *arguments: Any) -> bytes:
        [content] = self.runner.map(task, [arguments])
        return content


def _float_model(worker: Worker, weights: Arrays) -> bytes:
    return to_float_model(worker.network_with(weights).model)


def _unquantized(worker: Worker, weights: Arrays, halves_weights: bool, title: str) -> bytes:
    model = worker.network_with(weights).model
    return flatbuffer.finished(to_float_model(model, halves_weights), title)


def _quantized(_: Worker, form: str, float_model: bytes, ranges: Ranges, title: str) -> bytes:
    return flatbuffer.finished(_QUANTIZERS[form](float_model, ranges), title)


def _trainable(_: Worker, config: RunConfig, weights: Arrays, class_shares: np.ndarray) -> bytes:
    spec = config.model_spec.fitted_to(weights)  # LiteRT has no seeded random numbers for dropout.
    spec = dataclasses.replace(spec, settings=dataclasses.replace(spec.settings, dropout=0.0))
    network = Network(spec.build())
    network.load(weights)
    content = on_device.trainable_file(network, config.settings.training, class_shares)
    if not on_device.takes_a_sound_step(content, config.settings.training.batch_size):
        raise RunError(
            "The trainable model's first step does not lower its loss. It was not written."
        )
    return content
