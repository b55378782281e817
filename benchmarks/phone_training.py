"""One training step in LiteRT beside one in Keras, in turns on one thread.

python -m benchmarks.phone_training
"""

import os

import numpy as np
from absl import app, flags

import lct_tf
from lct_tf import quiet
from lct_tf.export.interpreter import PhoneModel
from lct_tf.export.timing import median_seconds
from lct_tf.federated.runner import worker_environment
from lct_tf.settings import TrainingSettings
from lct_tf.trees import Arrays

_MODELS = flags.DEFINE_list("models", ["lct-1/1"], "Names from lct models.")
_BATCH_SIZE = flags.DEFINE_integer("batch_size", 16, "Images in the step.")
_BATCHES = 5


def compare(name: str, batch_size: int) -> None:
    quiet.import_tensorflow()
    import keras

    from lct_tf.models.network import Network
    from lct_tf.on_device.trainable_file import trainable_file
    from lct_tf.on_device.training import as_vector

    keras.utils.set_random_seed(0)
    model = lct_tf.build_model(name, dropout=0)
    network, random = Network(model), np.random.RandomState(0)
    weights = network.arrays()
    settings = TrainingSettings(optimizer="sgd", batch_size=batch_size, label_smoothing=0)
    phone = PhoneModel(trainable_file(network, settings, np.full(10, 0.1)))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(1.0), loss, jit_compile=False)
    images = np.empty((batch_size, 32, 32, 3), np.uint8)
    labels = np.arange(batch_size, dtype=np.int32) % 10
    rate, counts = np.ones(1, np.float32), np.ones(10, np.float32)

    def in_litert() -> None:
        phone.call("train", images=images, labels=labels, class_counts=counts, learning_rate=rate)

    def in_keras() -> None:
        model.train_on_batch(images.astype(np.float32), labels)

    def after_keras(start: Arrays) -> np.ndarray:
        network.load(start)
        in_keras()
        return as_vector(network.arrays())

    nudged = {
        path: array * (1 + 1e-7 * random.randn(*array.shape)) for path, array in weights.items()
    }
    for _ in range(_BATCHES):  # At a rate of 1, the weights differ as the gradients do.
        images[:] = random.randint(256, size=images.shape)
        phone.call("put_weights", weights=as_vector(weights))
        in_litert()
        stepped, expected = phone.call("get_weights", unused=rate)["weights"], after_keras(weights)
        ours, own = (np.abs(each - expected).max() for each in (stepped, after_keras(nudged)))
        print(
            f"{name}: gradient off by {ours:.1e}; Keras's own, from weights off by 1e-7: {own:.1e}"
        )
    rate[0] = 0
    model.optimizer.learning_rate.assign(0)
    ours, theirs = median_seconds([in_litert, in_keras], 6)
    print(f"{name}: LiteRT {ours:.3f} s, Keras {theirs:.3f} s, {ours / theirs:.2f} times")


def main(_: list[str]) -> None:
    os.environ.update(worker_environment())
    for name in _MODELS.value:
        compare(name, _BATCH_SIZE.value)


if __name__ == "__main__":
    app.run(main)
