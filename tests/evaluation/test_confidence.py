import numpy as np
import pytest
from PIL import Image
from scipy import optimize, special
from sklearn.decomposition import PCA

from lct_tf.evaluation import confidence
from lct_tf.evaluation.odds import count_odds
from lct_tf.export.rule import distance, thumbnail
from lct_tf.on_device import counting
from lct_tf.training.solved_head import triangle


def scale_for(logits, labels):
    losses = counting.losses(np.float32(logits), labels)["losses"].numpy()
    return confidence.best_scale(losses, len(labels))


@pytest.mark.parametrize("exaggeration", [0.3, 1, 200])
def test_the_scale_is_the_likeliest_one(exaggeration):
    random = np.random.RandomState(0)
    honest = 2 * random.randn(3000, 5)
    labels, logits = (honest + random.gumbel(size=honest.shape)).argmax(1), exaggeration * honest

    def loss(exponent):
        return -special.log_softmax(np.exp(exponent) * logits, 1)[range(3000), labels].sum()

    expected = np.exp(optimize.minimize_scalar(loss, bounds=(-8, 4), method="bounded").x)
    assert scale_for(logits, labels) == pytest.approx(expected, rel=0.03)
    assert expected == pytest.approx(1 / exaggeration, rel=0.05)


def test_eighteen_images_without_a_mistake_give_a_confidence_of_95_percent():
    scale = scale_for([[0, 30]] * 18, np.ones(18, int))
    assert special.expit(30 * scale) == pytest.approx(19 / 20, abs=0.004)


@pytest.mark.parametrize("protected", [0, 1])
@pytest.mark.parametrize(("images", "missed"), [(99, 4), (39, 1), (19, 0), (5, 0)])
def test_the_threshold_gives_up_as_many_images_as_the_target_allows(protected, images, missed):
    logits = np.zeros((images, 2))
    logits[:, protected] = np.linspace(-3, 6, images)
    odds = count_odds(logits, np.full(images, protected))[protected, 1]
    chosen = confidence.apply_rule({"shift": confidence.shift_for(odds, protected, 0.95)}, logits)[
        1
    ]
    assert np.sum(chosen != protected) == missed


def test_the_distance_is_that_of_probabilistic_pca_and_its_limit_a_quantile():
    random = np.random.RandomState(0)
    rows = 50 + random.randn(3000, 40) @ (random.randn(40, 40) * np.geomspace(9, 0.3, 40)[:, None])
    fitted = confidence.gaussian(
        "features", 2000, rows[:2000].sum(0), triangle(rows[:2000].T @ rows[:2000])
    )
    reference, fresh = PCA(16, svd_solver="full").fit(rows[:2000]), np.float32(rows[2000:])
    offsets = fresh - reference.mean_
    expected = np.sum(offsets @ reference.get_precision() * offsets, axis=1) / 40

    np.testing.assert_allclose(distance(fresh, fitted)[:, 0], expected, rtol=2e-3)
    histogram = counting.distance_counts(distance(fresh, fitted)).numpy()
    assert 10 < np.sum(distance(fresh, confidence.limited(fitted, histogram, 0.02)) > 1) <= 20


def test_images_that_are_all_alike_make_any_other_unfamiliar():
    fitted = confidence.gaussian("thumbnail", 60, np.full(4, 600.0), np.full(10, 6000.0))
    near, far = distance(np.float32([[10] * 4, [10, 10, 10, 11]]), fitted)[:, 0]
    assert near < 1e-3 < 1 < far < np.inf


@pytest.mark.parametrize(("height", "width", "block"), [(28, 28, (4, 4)), (13, 5, (1, 2))])
def test_a_thumbnail_is_the_mean_of_whole_blocks(height, width, block):
    image = np.random.RandomState(0).randint(256, size=(height, width, 3)).astype(np.uint8)
    grey = Image.fromarray(image.mean(axis=2, dtype=np.float32))
    expected = grey.reduce(block, (0, 0, width, height // block[1] * block[1]))
    np.testing.assert_allclose(thumbnail(image[None])[0], np.ravel(expected), rtol=1e-5)
