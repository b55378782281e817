"""What the machine can do with one process on each core, and nothing federated around it."""

import contextlib
import time

from lct_tf.federated.runner import LocalRunner
from lct_tf.models.registry import ModelSpec
from lct_tf.process_pool import available_cores


class _Stepper:
    def __init__(self, spec: ModelSpec, batch_size: int) -> None:
        import keras
        import tensorflow as tf

        model, optimizer = spec.build(), keras.optimizers.Adam()
        images = tf.random.uniform([batch_size, *spec.image_shape], 0, 255)
        targets = tf.one_hot(tf.range(batch_size) % spec.classes, spec.classes)

        @tf.function
        def step(images: tf.Tensor) -> tf.Tensor:
            with tf.GradientTape() as tape:
                logits = model(images, training=True)
                loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(targets, logits))
            gradients = tape.gradient(loss, model.trainable_weights)
            optimizer.apply_gradients(zip(gradients, model.trainable_weights, strict=True))
            return loss

        self._step, self._batch_size = lambda: step(images).numpy(), batch_size
        for _ in range(3):
            self._step()

    def rate(self, seconds: float) -> float:
        steps, started = 0, time.perf_counter()
        while time.perf_counter() - started < seconds:
            self._step()
            steps += 1
        return steps * self._batch_size / (time.perf_counter() - started)


def bare_rate(spec: ModelSpec, batch_size: int, seconds: float = 15) -> float:
    """Images a second, of training steps on one fixed batch with Keras's Adam."""
    cores = available_cores()
    with contextlib.closing(LocalRunner(cores)) as runner:
        runner.install(_Stepper, spec, batch_size)
        return sum(runner.map(_Stepper.rate, [(seconds,)] * cores))


def product_rate() -> float:
    """Floating-point operations a second, of large matrix products."""
    with contextlib.closing(LocalRunner(available_cores())) as runner:
        return sum(runner.map(_product_rate, [()] * available_cores()))


def _product_rate(_: object, side: int = 2048, repeats: int = 20) -> float:
    import tensorflow as tf

    matrix = tf.random.normal([side, side])
    tf.matmul(matrix, matrix)
    started = time.perf_counter()
    for _ in range(repeats):
        tf.matmul(matrix, matrix).numpy()
    return repeats * 2 * side**3 / (time.perf_counter() - started)
