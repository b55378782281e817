"""The families that come from other papers each take a federated round, and export."""

import json
import os

import keras
import numpy as np
import pytest

from lct_tf.export import flatbuffer, quantize, ranges
from lct_tf.export.convert import to_float_model
from lct_tf.export.interpreter import PhoneModel
from lct_tf.federated import direct
from lct_tf.federated.algorithms import build_algorithm
from lct_tf.federated.plan import global_weights
from lct_tf.federated.program import Program
from lct_tf.models.network import Network
from lct_tf.models.pretrained.architectures import describe
from lct_tf.models.registry import ModelSpec
from lct_tf.settings import ModelSettings, TrainingSettings
from tests import toys

# Those that only checkpoints ask for, with as few blocks as they can have.
SHALLOW = {
    "imagenet_resnet": {"depths": [1, 1], "has_bottlenecks": True},
    "imagenet_resnet plain": {"depths": [1, 1], "has_bottlenecks": False},
    "efficientnet": {},
    "efficientnet mobile": {"is_mobilenet": True},
}
NAMED = [
    *("vit-lite-1/4", "edgenext-xxs", "mobilevit-xxs", "mobilevitv2-0.5"),
    *(f"hybrid-{kind}" for kind in ("softmax", "performer", "linformer", "nystrom")),
]


@pytest.fixture(autouse=True)
def one_block_of_each_kind(monkeypatch):
    """Compiling all the repeated blocks takes minutes; LCT_FULL_DEPTH=1 does that."""
    if not os.environ.get("LCT_FULL_DEPTH"):
        monkeypatch.setattr("lct_tf.models.hybrid._ENCODERS", 1)
        monkeypatch.setattr("lct_tf.models.edgenext._STAGES", [(24, 1, 3, 0), (48, 1, 5, 3)])
        for stages in "_XXS", "_V2_HALF":
            monkeypatch.setattr(
                f"lct_tf.models.mobilevit.{stages}", [(16, 1, 0, 0), (24, 1, 32, 1)]
            )
        monkeypatch.setattr(
            "lct_tf.models.efficientnet._STAGES", [(1, 16, 1, 1, 3), (6, 24, 2, 2, 5)]
        )
        monkeypatch.setattr("lct_tf.models.efficientnet.STAGES", [(1, 16, 1, 1), (6, 24, 2, 2)])


@pytest.mark.parametrize("name", [*NAMED, *SHALLOW, "swin"])
def test_a_round_moves_the_weights_and_the_export_agrees(name, checkpoints):
    architecture = describe(str(checkpoints / name)) if name == "swin" else ""
    if name in SHALLOW:
        architecture = json.dumps({"family": name.split()[0], "arguments": SHALLOW[name]})
    spec = ModelSpec(ModelSettings(name, dropout=0.0), (11, 11, 3), 2, architecture)
    algorithm = build_algorithm("fedavg", TrainingSettings(optimizer="sgd", grad_clip_norm=1))
    plan = direct.compile_plan(Program(algorithm, spec.build))
    keras.utils.set_random_seed(0)
    network = Network(spec.build())
    images = np.random.RandomState(0).randint(256, size=(8, 11, 11, 3), dtype=np.uint8)
    state = plan.initial_state(before := network.arrays())
    clients = [
        toys.client([0] * 4, [0, 1, 1, 1], 0.1) | {"images": each}
        for each in (images[:4], images[4:])
    ]
    network.load(after := global_weights(toys.play_round(plan, state, clients)[0]))
    assert all(np.isfinite(each).all() for each in after.values())
    assert np.mean([np.any(after[path] != before[path]) for path in before]) > 0.5

    expected = keras.activations.softmax(network.model(np.float32(images))).numpy()
    content = to_float_model(network.model)
    found = ranges.measure_extremes(content, images).overall | ranges.pixel_ranges(content)
    for exported, tolerance in (content, 1e-4), (quantize.to_int8(content, found), 0.05):
        answers = PhoneModel(flatbuffer.finished(exported, name)).probabilities(images)
        np.testing.assert_allclose(answers, expected, atol=tolerance)
