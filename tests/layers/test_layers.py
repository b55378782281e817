import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.fft import dctn
from scipy.special import erf, softmax

from lct_tf.layers import Encoder, SeqPool, Tokenizer
from lct_tf.layers.compat import BatchNorm, named_variables
from lct_tf.layers.dropout import Dropout, dropout_seed
from lct_tf.layers.folding import batch_norm_after_conv
from lct_tf.layers.normalization import GroupNorm, standardized
from lct_tf.layers.whitening import Whitening

RANDOM = np.random.RandomState(0)


def randomised(layer, inputs):
    layer(inputs)
    weights = {}
    for name, variable in named_variables(layer):
        weights[name] = RANDOM.uniform(0.1, 0.6, variable.shape).astype(np.float32)
        variable.assign(weights[name])
    return weights


def dense(inputs, weights, name):
    return inputs @ weights[f"{name}.kernel"] + weights[f"{name}.bias"]


def layer_norm(inputs, weights, name):
    centred = inputs - inputs.mean(-1, keepdims=True)
    unit = centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5)
    return unit * weights[f"{name}.gamma"] + weights[f"{name}.beta"]


def test_encoder_matches_numpy():
    tokens = RANDOM.randn(2, 3, 4).astype(np.float32)
    encoder = Encoder(width=4, heads=2, mlp_width=5)
    weights = randomised(encoder, tokens)

    normed = layer_norm(tokens, weights, "attention_norm")
    query, key, value = (dense(normed, weights, name) for name in ("query", "key", "value"))
    heads = [
        softmax(query[..., part] @ key[..., part].swapaxes(1, 2) / 2**0.5, -1) @ value[..., part]
        for part in (slice(0, 2), slice(2, 4))
    ]
    attended = tokens + dense(np.concatenate(heads, -1), weights, "projection")
    hidden = dense(layer_norm(attended, weights, "mlp_norm"), weights, "mlp_hidden")
    expected = attended + dense(hidden * (1 + erf(hidden / 2**0.5)) / 2, weights, "mlp_output")

    np.testing.assert_allclose(encoder(tokens), expected, atol=1e-5)


def test_seq_pool_averages_the_raw_tokens():
    tokens = RANDOM.randn(2, 3, 4).astype(np.float32)
    pool = SeqPool()
    weights = randomised(pool, tokens)
    shares = softmax(dense(layer_norm(tokens, weights, "norm"), weights, "score"), axis=1)
    np.testing.assert_allclose(pool(tokens), (shares * tokens).sum(axis=1), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "tokens"), [((32, 32, 3), 64), ((28, 28, 1), 49), ((9, 13, 2), 12), ((1, 1, 5), 1)]
)
@pytest.mark.parametrize("normalization", ["batch", "group"])
def test_tokenizer_takes_any_image(shape, tokens, normalization):
    tokenizer = Tokenizer((8,), width=8, bottleneck_width=4, normalization=normalization)
    assert tokenizer(tf.ones([2, *shape]), training=True).shape == (2, tokens, 8)


def test_layers_survive_saving(tmp_path):
    images = RANDOM.randn(2, 6, 6, 1).astype(np.float32)
    inputs = keras.Input((6, 6, 1))
    tokens = Tokenizer((4, 6), width=8, bottleneck_width=4, bottleneck_strides=(2,))(inputs)
    model = keras.Model(inputs, SeqPool()(Encoder(8, heads=3, mlp_width=5, dropout=0.3)(tokens)))
    randomised(model, images)

    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")

    np.testing.assert_array_equal(loaded(images), model(images))
    assert loaded.layers[2].dropout == 0.3


def test_batch_norm_keeps_an_unbiased_variance_on_both_stacks():
    norm = BatchNorm(momentum=0.5)
    norm(tf.reshape([1.0, 3.0], [2, 1, 1, 1]), training=True)
    assert norm.moving_mean.numpy().tolist() == [(0 + 2) / 2]
    assert norm.moving_variance.numpy().tolist() == [(1 + 2) / 2]


@pytest.mark.parametrize("stride", [1, 2])
def test_the_folded_convolution_trains_as_the_plain_layers_do(stride):
    images = tf.constant(2 + RANDOM.randn(3, 5, 6, 2).astype(np.float32))
    conv, norm = keras.layers.Conv2D(7, 3, stride, "same", use_bias=False), BatchNorm(momentum=0.0)
    randomised(norm, conv(images))
    upstream = RANDOM.randn(*conv(images).shape)

    def outcome(forward):
        with tf.GradientTape() as tape:
            tape.watch(images)
            outputs = tf.reshape(forward(), upstream.shape)
            loss = tf.reduce_sum(outputs * upstream)
        gradients = tape.gradient(loss, [images, conv.kernel, norm.gamma, norm.beta])
        return outputs, *gradients, norm.moving_mean.numpy(), norm.moving_variance.numpy()

    folded = outcome(lambda: batch_norm_after_conv(images, conv, norm))
    plain = outcome(lambda: norm(conv(images), training=True))
    for ours, theirs in zip(folded, plain, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5, rtol=1e-4)


def test_the_gradient_of_standardized_rows_is_that_of_kerass_layer_norm():
    rows, upstream = tf.constant(RANDOM.randn(2, 3, 5).astype(np.float32))
    gradients = []
    for forward in standardized, keras.layers.LayerNormalization(epsilon=1e-5):
        with tf.GradientTape() as tape:
            tape.watch(rows)
            gradients.append(tape.gradient(forward(rows), rows, upstream))
    np.testing.assert_allclose(*gradients, atol=1e-5)


def test_dropout_drops_its_share_and_keeps_the_mean():
    with dropout_seed(tf.constant([1, 0], tf.int64)):
        outputs = Dropout(0.1)(tf.ones([333, 301]), training=True).numpy()
    assert (np.mean(outputs == 0), outputs.mean()) == pytest.approx((0.1, 1), abs=0.005)


def test_dropout_follows_its_seed_and_differs_between_calls():
    def masks(seed):
        with dropout_seed(tf.constant([seed, 0], tf.int64)):
            return [Dropout(0.5)(tf.ones([64]), training=True).numpy().tolist() for _ in range(2)]

    assert masks(1) == masks(1) != masks(2)
    assert masks(1)[0] != masks(1)[1]
    assert set(masks(1)[0]) == {0, 2}


def test_group_norm_matches_kerass():
    maps = 3 + RANDOM.randn(2, 3, 4, 6).astype(np.float32)
    ours, theirs = GroupNorm(groups=2), keras.layers.GroupNormalization(groups=2)
    randomised(ours, maps)
    theirs(maps)
    theirs.set_weights(ours.get_weights())
    np.testing.assert_allclose(ours(maps), theirs(maps), atol=1e-5)


def test_whitening_gives_scaled_cosine_coefficients_and_treats_grey_as_equal_colours():
    patch = RANDOM.randint(256, size=(1, 3, 3, 3)).astype(np.float32)
    positive, negative = np.split(Whitening()(patch).numpy().ravel(), 2)
    cosines = dctn(patch[0] / 64 - 2, norm="ortho")  # Down, across, colour.
    brightness = cosines[[0, 0, 1, 0, 2, 1, 1, 2], [0, 1, 0, 2, 0, 1, 2, 1], 0]
    colour = cosines[[0, 0, 0, 1], [0, 0, 1, 0], [1, 2, 1, 1]]
    deviations = 5, 1, 1, 0.38, 0.38, 0.32, 0.13, 0.13, 1.1, 0.45, 0.16, 0.16
    np.testing.assert_allclose(
        (positive - negative) * deviations, [*brightness, *colour], atol=1e-5
    )

    grey = RANDOM.randint(256, size=(1, 7, 6, 1)).astype(np.float32)
    in_colour = Whitening()(grey.repeat(3, -1)).numpy()[..., [*range(8), *range(12, 20)]]
    np.testing.assert_allclose(Whitening()(grey), in_colour, atol=1e-4)
