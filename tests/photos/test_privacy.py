"""Privacy for each image or patient: the sensitivity, the noise and its accounting."""

import dataclasses
import json
import math
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import lct_tf
from lct_tf import InputError
from lct_tf.backends.simulated import Simulated
from lct_tf.data.loading import load_dataset
from lct_tf.data.splits import patient_shares
from lct_tf.federated.client import Client
from lct_tf.federated.plan import global_weights
from lct_tf.federated.tasks import private_sums
from lct_tf.settings import DataSettings
from lct_tf.training import private_head


@pytest.fixture
def photos(photos):
    return photos | {"public_start": True}  # The tests' backbone is no published one.


def sums(features, labels, weights, direction):
    one_hot = labels[:, None] == np.arange(3)
    first = private_head.direction_sums(features, weights)
    return first | private_head.regression_sums(features, one_hot, weights, direction)


@given(st.integers(0, 2**32 - 1), st.sampled_from([0, 1e-20, 1, 1e6, np.inf]), st.integers(1, 5))
def test_one_image_or_patient_changes_each_sum_by_at_most_one(seed, scale, images):
    random = np.random.RandomState(seed)
    features, labels = random.randn(20, 6) + 2, random.randint(3, size=20)
    features[:images] *= scale
    patients = np.r_[[0] * images, random.randint(-1, 4, 20 - images) * 2 - 1].clip(-1)
    dataset = dataclasses.replace(load_dataset(DataSettings()), patients=patients)
    direction, rows = random.randn(6), np.arange(20)

    with np.errstate(invalid="ignore"):
        whole, without = (
            sums(features[kept], labels[kept], patient_shares(dataset, kept), direction)
            for kept in (rows, rows[images:])
        )
    assert whole.keys() == private_head.SHARES.keys()
    for name in whole:
        change = np.linalg.norm(whole[name] - without[name])
        assert change <= 1 + 1e-9
        assert change == pytest.approx(1) or (scale, images) != (1, 1)  # The bound is tight.


def test_the_noise_is_what_epsilon_needs_and_is_never_drawn_twice(photos, without_export):
    folder = lct_tf.federate(**photos, epsilon=4)
    ledger, head = folder.privacy(), global_weights(folder.kept_checkpoint().state)

    # Balle and Wang's exact delta of a Gaussian mechanism, of which these four are one.
    mu = math.hypot(*(1 / each for each in ledger["noise_multipliers"].values()))
    delta = norm.cdf(mu / 2 - 4 / mu) - math.exp(4) * norm.cdf(-mu / 2 - 4 / mu)
    assert 0.9e-5 < delta <= 1e-5
    assert 3.98 < ledger["epsilon"] <= 4

    for client in range(3):
        kept = np.load(folder.clients_folder / str(client) / "kept_regression.npz")
        rows = folder.partition().share(client, 0).rows
        features = lct_tf.load_model(folder.path)
        images = load_dataset(folder.config().settings.data).image_file.map()[rows]
        pooled = type(features)(features.input, features.get_layer("pool").output)(
            np.float32(images)
        )
        direction = np.load(folder.clients_folder / "all" / "kept_direction.npz")["direction"]
        exact = sums(pooled.numpy(), 0 * rows, np.ones(len(rows)), direction)["products"]
        wanted = ledger["noise_multipliers"]["products"]
        assert np.std(kept["products"] - exact) == pytest.approx(wanted, rel=0.1)

    folder.checkpoints.path_of(1).unlink()  # As if the server had died before saving.
    np.testing.assert_equal(
        global_weights(lct_tf.federate(**photos, epsilon=4).kept_checkpoint().state), head
    )
    folder.checkpoints.path_of(1).unlink()
    shutil.rmtree(folder.clients_folder)
    with pytest.raises(InputError, match="damaged or missing"):
        lct_tf.federate(**photos, epsilon=4)


def test_a_private_model_is_exported_without_looking_at_training_images(photos, monkeypatch):
    asked, gather = set(), Simulated.gather

    def noting(backend, task, *more, **named):
        asked.add(task.name)
        return gather(backend, task, *more, **named)

    monkeypatch.setattr(Simulated, "gather", noting)
    result = lct_tf.federate(**photos, epsilon=50, secure_sum=True)
    assert "score" in asked
    assert asked <= {"private_sums", "evaluate", "confidence", "score", "patient_sums"}
    assert result.int8_accuracy > 0.8
    assert result.epsilon <= 50
    assert json.loads((result.folder / "result.json").read_text())["privacy"]["unit"] == "image"
    assert "private for each image," in (result.folder / "model_card.md").read_text()
    with pytest.raises(InputError, match="would void --epsilon"):
        lct_tf.federate(
            dataset=photos["dataset"], start=result.folder, epsilon=1, out=photos["out"] / "b"
        )


def test_patients_with_one_id_at_two_clients_are_two_if_ids_are_local():
    columns = {"patients": np.array([0, 0, 0, -1]), "clients": np.array([0, 0, 1, 1])}
    dataset = dataclasses.replace(load_dataset(DataSettings()), **columns, client_names=["a", "b"])
    assert patient_shares(dataset, np.arange(4), are_local=True).tolist() == [0.5, 0.5, 1, 1]


def test_a_repeated_answer_holds_nothing_else_that_the_client_keeps():
    kept = {"direction": np.ones(2), "views": np.ones((1, 2, 2, 3))}
    answer = private_sums.run(Client(None, None, kept), {})
    assert answer.keys() == {"message/direction", "message/lacks_patients"}


@pytest.mark.parametrize(("unnamed", "unit"), [(0, "patient"), (30, "image")])
def test_the_unit_is_the_patient_only_if_all_are_known(photos, without_export, unnamed, unit):
    arrays = dict(np.load(photos["dataset"]))
    ids = ["" if n < unnamed else f"p{n // 3}" for n in range(len(arrays["labels"]))]
    np.savez(photos["dataset"], **arrays, patient_ids=ids)
    folder = lct_tf.federate(**photos, epsilon=4)
    assert json.loads(folder.privacy_file.read_text())["unit"] == unit

    options = {"dataset": photos["dataset"], "head_only": True, "out": photos["out"] / "plain"}
    assert lct_tf.federate(**options, start=folder.path).privacy() is None
