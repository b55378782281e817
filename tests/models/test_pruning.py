import types
from pathlib import Path

import numpy as np
import pytest

from lct_tf.models import pruning
from lct_tf.models.network import Network
from lct_tf.models.pretrained.architectures import describe
from lct_tf.models.registry import ModelSpec
from lct_tf.settings import ModelSettings, Settings
from lct_tf.stages.warm_start import _importance


@pytest.mark.parametrize("name", ["lct-fast", "vit-2/4", "swin"])
def test_cutting_the_least_worthy_units_equals_silencing_them(name, checkpoints):
    architecture = describe(str(checkpoints / name)) if name == "swin" else ""
    spec, random = (
        ModelSpec(ModelSettings(name), (12, 12, 3), 3, architecture),
        np.random.RandomState(0),
    )
    whole = Network(spec.build())
    weights = {
        path: each + np.float32(0.05 * random.rand(*each.shape))
        for path, each in whole.arrays().items()
    }
    widths = {
        layer.name: layer.head_width for layer in whole.model.layers if hasattr(layer, "head_width")
    }

    def later_is_better(path):
        axis = 0 if path.endswith(("projection.kernel", "mlp_output.kernel")) else -1
        return np.indices(weights[path].shape)[axis]

    cut = pruning.pruned(weights, widths, 0.5, later_is_better)
    (smaller := Network(spec.fitted_to(cut).build())).load(cut)
    for path, each in weights.items():
        if path.endswith(("projection.kernel", "mlp_output.kernel")):
            each[: len(each) // 2] = 0
    whole.load(weights)
    images = np.float32(random.randint(256, size=(2, 12, 12, 3)))
    np.testing.assert_allclose(smaller.model(images), whole.model(images), atol=1e-4)
    assert smaller.model.count_params() < 0.8 * whole.model.count_params()


def test_l1_and_l2_can_disagree_and_random_follows_the_seed():
    weights = {"w": np.array([[3.0, 2], [0, -2]])}

    def worth(importance, seed=0):
        settings = Settings.pick({"importance": importance, "seed": seed})
        run = types.SimpleNamespace(config=types.SimpleNamespace(settings=settings))
        return _importance(run, weights)("w").sum(axis=0).tolist()

    assert (worth("l1"), worth("l2")) == ([3, 4], [9, 8])
    assert worth("random") == worth("random") != worth("random", 1)


def test_an_own_model_with_unnamed_layers_can_lose_heads():
    own = ModelSettings(f"{Path(__file__).parents[1]}/release/own_code.py:transformer")
    model = ModelSpec(own, (8, 8, 1), 3).with_widths({"encoder_1": (4, 8)}).build()
    assert model.get_layer("encoder_1").heads == 2
