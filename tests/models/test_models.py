import keras
import numpy as np
import pytest

import lct_tf
from lct_tf.models.cost import count_macs
from lct_tf.models.network import Network
from lct_tf.models.registry import ModelSpec
from lct_tf.settings import ModelSettings

# Millions of parameters and billions of MACs, as in Table 3 of the OnDev-LCT paper.
TABLE_3 = {
    "lct-1/1": (0.21, 0.03),
    "lct-2/1": (0.31, 0.04),
    "lct-4/1": (0.51, 0.05),
    "lct-8/1": (0.91, 0.08),
    "lct-1/3": (0.25, 0.07),
    "lct-2/3": (0.35, 0.08),
    "lct-4/3": (0.55, 0.09),
    "lct-8/3": (0.95, 0.12),
}


def millions_of_parameters(name):
    """Reads the stored counts, which test_listing.py checks against the built models."""
    return lct_tf.list_models(name)[0]["parameters"] / 1e6


@pytest.mark.parametrize("name", TABLE_3)
def test_costs_match_the_paper(name):
    [counted] = lct_tf.list_models(name)
    costs = counted["parameters"] / 1e6, counted["macs"] / 1e9
    assert costs == pytest.approx(TABLE_3[name], abs=0.01)


def test_baselines_have_the_parameters_of_the_paper():
    for family, millions in {
        "resnet-{}": {20: 0.27, 32: 0.47, 44: 0.67, 56: 0.86},
        "mobilenetv2/{}": {0.2: 0.21, 0.5: 0.72, 0.75: 1.39, 1.0: 2.27},
        "vit-lite-1/{}": {16: 0.25, 8: 0.42, 4: 1.21},
        "vit-lite-2/{}": {16: 0.27, 8: 0.45, 4: 1.23},
        "cct-{}/2": {2: 0.28, 4: 0.48},
    }.items():
        counted = {n: millions_of_parameters(family.format(n)) for n in millions}
        assert counted == pytest.approx(millions, abs=0.006)


@pytest.mark.parametrize(
    ("name", "millions"),
    {
        "vit-small/16": 22,
        "vit-tiny/16": 5.49,
        "edgenext-xxs": 1.17,
        "mobilevit-xxs": 0.94,
        "mobilevitv2-0.5": 1.13,
        "hybrid-softmax": 0.75,
        "hybrid-performer": 0.76,
        "hybrid-linformer": 0.95,
        "hybrid-nystrom": 0.76,
    }.items(),
)
def test_the_models_of_tables_7_to_10_have_their_parameters(name, millions):
    assert millions_of_parameters(name) == pytest.approx(millions, rel=0.03)


@pytest.mark.parametrize(("name", "side"), [("lct-fast", 32), ("lct-fast-2", 512)])
def test_the_fast_models_stay_small_even_with_100_classes(name, side):
    assert lct_tf.build_model(name, image_size=side, classes=100).count_params() <= 250_000


@pytest.mark.parametrize("shape", [(33, 33), (42, 42), (43, 43), (224, 224), (17, 300)])
def test_the_fast_model_has_few_tokens_and_a_cost_that_follows_the_pixels(shape):
    spec = ModelSpec(ModelSettings("lct-fast-2"), (*shape, 3), 10)
    assert (model := spec.build()).get_layer("tokens").output.shape[1] <= 25
    assert count_macs(model) < 4000 * np.prod(shape)


def test_macs_by_hand():
    layers = keras.layers
    pixels = keras.Input((4, 4, 2))
    maps = layers.DepthwiseConv2D(3, 2, "same")(layers.Conv2D(5, 3, padding="same")(pixels))
    model = keras.Model(pixels, layers.Dense(3)(layers.Flatten()(maps)))
    assert count_macs(model) == 16 * 18 * 5 + 4 * 9 * 5 + 20 * 3


@pytest.fixture(scope="module")
def network():
    return Network(lct_tf.build_model("lct-1/1"))


def test_weights_have_the_names_that_checkpoints_use(network):
    arrays = network.arrays()
    assert sum(array.size for array in arrays.values()) == 213_707
    assert arrays["trainable/tokenizer.separable.depthwise.kernel"].shape == (3, 3, 128, 1)
    assert arrays["trainable/encoder_1.query.kernel"].shape == (128, 128)
    assert arrays["statistics/tokenizer.bottleneck_5.shrink.norm.moving_variance"].shape == (64,)


def test_weights_that_do_not_fit_change_nothing(network):
    before = network.arrays()
    misfit = {name: array + 1 for name, array in before.items()}
    misfit["trainable/head.bias"] = np.zeros(3)
    with pytest.raises(lct_tf.InputError, match=r"head\.bias"):
        network.load(misfit)
    np.testing.assert_equal(network.arrays(), before)
