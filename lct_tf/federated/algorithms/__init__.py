"""Algorithms, one a file, each with a `build` function. Importing this does not load TensorFlow."""

from typing import TYPE_CHECKING

from lct_tf import user_code
from lct_tf.errors import InputError
from lct_tf.federated.algorithms import options
from lct_tf.settings import TrainingSettings
from lct_tf.settings.algorithms import ALGORITHMS

if TYPE_CHECKING:
    from lct_tf.federated.algorithm import Algorithm


def check_algorithm_name(name: str) -> None:
    user_code.check_name("algorithm", name, ALGORITHMS)


def build_algorithm(name: str, training: TrainingSettings) -> "Algorithm":
    from lct_tf.federated.algorithm import Algorithm

    with user_code.blamed([name]):
        built = options.builder(name)(training, **options.arguments(name, training))
    if not isinstance(built, Algorithm):
        raise InputError(f"{name} must return an Algorithm, not {type(built).__name__}.")
    return built
