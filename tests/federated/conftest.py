import importlib
import importlib.util

import pytest

from lct_tf.federated.algorithms import build_algorithm
from lct_tf.federated.plan import RoundPlan
from lct_tf.federated.program import Program
from lct_tf.settings import AggregationSettings, TrainingSettings


def compiler_of(engine):
    if "tff" in engine and not importlib.util.find_spec("tensorflow_federated"):
        pytest.skip("This stack has no TFF.")

    def compile_plan(algorithm, model, private=None, expected_clients=1, **options):
        built = build_algorithm(algorithm, TrainingSettings.pick(options))
        program = Program(
            built, model, AggregationSettings.pick(options), expected_clients, private
        )
        return RoundPlan.from_json(importlib.import_module(engine).compile_plan(program).to_json())

    return compile_plan


@pytest.fixture(params=["lct_tf.federated.direct", "tff_pipelines.compiler"])
def plan_of(request):
    return compiler_of(request.param)


@pytest.fixture
def plans_of():
    """Compiles the same round with both engines."""
    compilers = compiler_of("lct_tf.federated.direct"), compiler_of("tff_pipelines.compiler")
    return lambda *arguments, **options: [each(*arguments, **options) for each in compilers]
