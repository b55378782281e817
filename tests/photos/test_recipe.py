"""The photos recipe, from its defaults to its files."""

import collections
import shutil

import numpy as np
import pytest

import lct_tf
from lct_tf import InputError
from lct_tf.configuration.resolving import configure
from lct_tf.export.interpreter import PhoneModel
from lct_tf.federated.inference import ResidentModel
from lct_tf.federated.plan import global_weights
from lct_tf.runs.folder import RunFolder
from lct_tf.stages import round_loop

REVERSING = """
import dataclasses
from lct_tf.federated.algorithms import fedavg

def build(training):
    plain = fedavg.build(training)

    def client_update(models, weights, state, data):
        data = data._replace(images=data.images[::-1], labels=data.labels[::-1])
        return plain.client_update(models, weights, state, data)

    return dataclasses.replace(plain, client_update=client_update)
"""


def weights_of(folder):
    return global_weights(folder.kept_checkpoint().state)


def test_a_run_goes_all_the_way_and_opens_without_its_backbone(photos, tmp_path):
    own = shutil.copy(photos["backbone"], tmp_path / "mine.tflite")
    result = lct_tf.federate(**photos | {"backbone": own}, rounds=4, trainable=True)
    folder = RunFolder(result.folder)

    assert result.int8_accuracy > 0.9
    assert result.exports["int8"]["xnnpack_partitions"] == 1
    assert [each.get("head") for each in folder.history()] == ["solved", None, None, None]
    assert "mine.tflite, whose licence is not known" in folder.card_file.read_text()
    assert str(tmp_path) not in folder.report_file.read_text()
    trainable = PhoneModel(folder.exported_file("trainable").read_bytes())
    vector = trainable.call("get_weights", unused=np.zeros(1, np.float32))["weights"]
    head = [weights_of(folder)[f"trainable/head.{name}"].ravel() for name in ("bias", "kernel")]
    np.testing.assert_array_equal(vector, np.concatenate(head))

    own.unlink()
    assert lct_tf.evaluate_run(folder.path)["test_accuracy"] == result.test_accuracy


def test_fine_tuning_is_the_same_however_the_images_are_split(photos, without_export, tmp_path):
    whole = {"rounds": 3, "local_fraction": 1, "batch_size": 512, "mirror": False, "keep": "last"}
    options = photos | whole | {"optimizer": "sgd", "learning_rate": 0.05}
    skewed = lct_tf.federate(**options)
    pooled = lct_tf.federate(**options | {"clients": 1, "out": tmp_path / "pooled"})

    start = skewed.start_weights()
    for path, each in weights_of(skewed).items():
        np.testing.assert_allclose(each, weights_of(pooled)[path], atol=1e-4, err_msg=path)
        if path.endswith("kernel"):
            assert np.array_equal(each, start[path]) == ("frozen_stem" in path), path


@pytest.mark.parametrize(("scores", "kept"), [((0.9, 0.8), 1), ((0.8, 0.8), 4)])
def test_fine_tuning_is_kept_unless_validation_is_worse(
    scores, kept, photos, without_export, monkeypatch
):
    def accuracies(run, split):
        value = {1: scores[0], 4: scores[1]}.get(run.rounds_done, 1.0)
        return {f"{split}_accuracy": value, f"{split}_balanced_accuracy": value}

    monkeypatch.setattr(round_loop, "accuracies", accuracies)
    assert lct_tf.federate(**photos, rounds=4).kept_checkpoint().round == kept


@pytest.mark.parametrize("stop", [1, 2])
def test_an_interrupted_run_ends_the_same(stop, photos, without_export, monkeypatch, tmp_path):
    options, end_round = photos | {"rounds": 3, "keep": "last"}, round_loop.Progress.end_round

    def interrupt(progress, record):
        if record["round"] == stop:
            raise KeyboardInterrupt

    monkeypatch.setattr(round_loop.Progress, "end_round", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lct_tf.federate(**options)
    monkeypatch.setattr(round_loop.Progress, "end_round", end_round)
    resumed, whole = (lct_tf.federate(**options | {"out": tmp_path / n}) for n in ("run", "whole"))
    np.testing.assert_equal(weights_of(resumed), weights_of(whole))


@pytest.mark.parametrize("kind", ["fine-tuned", "checkpoint"])
def test_what_is_frozen_sees_each_view_once_and_changes_no_result(
    kind, photos, checkpoints, without_export, monkeypatch, tmp_path
):
    options = photos | {"rounds": 4, "mirror": True, "optimizer": "sgd", "keep": "last"}
    if kind == "checkpoint":
        options |= {"backbone": None, "model": checkpoints / "vit", "head_only": True}
    monkeypatch.setenv("LCT_CACHE", str(tmp_path / "cache"))
    seen, frozen_features = collections.Counter(), ResidentModel.frozen_features

    def counted(model, images):
        seen.update(image.tobytes() for image in images)
        return frozen_features(model, images)

    with monkeypatch.context() as patch:
        patch.setattr(ResidentModel, "frozen_features", counted)
        patch.setattr(ResidentModel, "outputs", None)
        cached = lct_tf.federate(**options)
    partition = cached.partition()
    assert seen.total() == 2 * len(partition.train) + len(partition.validation) + len(
        partition.test
    )

    monkeypatch.setenv("LCT_CACHE", str(tmp_path / "other cache"))
    monkeypatch.setattr("lct_tf.models.registry.ModelSpec.has_frozen_part", False)
    plain = lct_tf.federate(**options | {"out": tmp_path / "plain"})
    for path, each in weights_of(plain).items():
        atol = 1e-3 * np.abs(each).max() + 1e-6
        np.testing.assert_allclose(weights_of(cached)[path], each, atol=atol, err_msg=path)


def test_a_solving_round_sends_only_a_triangle(photos, without_export):
    [record] = lct_tf.federate(**photos, head_only=True).history()
    width = 8 + 24 + 32
    assert record["uplink_bytes"] == 3 * 8 * (width * (width + 1) // 2 + 3 * width + 3 * 3)


def test_a_run_that_starts_from_one_takes_its_recipe(photos, without_export, tmp_path):
    first = lct_tf.federate(**photos, head_only=True)
    again = {"dataset": photos["dataset"], "start": first.path, "out": tmp_path / "next"}
    settings = lct_tf.federate(**again, clients=2, rounds=2).config().settings
    assert (settings.method.algorithm, settings.model.head_only) == ("fedsgd", False)


def test_an_own_algorithm_trains_on_the_images_that_it_gives(photos, without_export, tmp_path):
    (code := tmp_path / "own.py").write_text(REVERSING)
    options = {"rounds": 2, "learning_rate": 1e-5, "mirror": False}
    folder = lct_tf.federate(**photos, **options, algorithm=f"{code}:build")
    assert folder.history()[-1]["train_accuracy"] > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "lct-fast"}, "--backbone goes with --model=lct-photos"),
        ({"epsilon": 4, "rounds": 5}, "--epsilon needs a frozen model"),
        ({"epsilon": 4, "class_weights": "balanced"}, "true class counts"),
        ({"update_clip_norm": 1, "solve_first": True}, "would get past the bound"),
        ({"head_only": True, "qat_rounds": 1}, "no round trains"),
        ({"recipe": "photos", "backbone": None, "model": "lct-fast"}, "needs a pre-trained model"),
        ({"unlabelled": "nowhere"}, "no such folder of images"),
    ],
)
def test_what_cannot_work_is_refused(options, message, photos):
    with pytest.raises(InputError, match=message):
        lct_tf.federate(**photos | options)
    assert not photos["out"].exists()


def test_the_defaults_point_to_the_recipe_only_for_photographs(tmp_path):
    images = np.random.RandomState(0).randint(256, size=(20, 80, 80, 3), dtype=np.uint8)
    np.savez(large := tmp_path / "large.npz", images=images, labels=np.arange(20) % 2)
    options = {"dataset": str(large), "clients": 2, "partition": "iid"}

    config = configure(options)[0]
    assert "--recipe=photos" in config.advice
    assert config.settings.model.model == "lct-fast-2"
    assert not configure(options | {"recipe": "fast"})[0].advice
    assert not configure({"dataset": "digits"})[0].advice
