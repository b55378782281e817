import os
import shutil

import numpy as np
import pytest
from scipy.special import erf, softmax
from sklearn.datasets import load_digits

import lct_tf
from lct_tf import InputError
from lct_tf.federated.plan import global_weights
from lct_tf.models.network import Network
from lct_tf.models.pretrained.files import read_tensors
from lct_tf.models.pretrained.fitting import fitted
from lct_tf.runs.folder import RunFolder
from tests.checkpoints import SHADES, VIT, vit_tensors, write_checkpoint


def vit_in_numpy(weights, pixels):
    def dense(name, rows):
        return (
            rows @ weights[f"{name}.weight"].reshape(-1, rows.shape[-1]).T + weights[f"{name}.bias"]
        )

    def norm(name, rows):
        centred = rows - rows.mean(-1, keepdims=True)
        return (
            centred / rows.std(-1, keepdims=True) * weights[f"{name}.weight"]
            + weights[f"{name}.bias"]
        )

    image = (pixels / 255 - SHADES["image_mean"]) / SHADES["image_std"]
    patches = image.reshape(2, 4, 2, 4, 3).transpose(0, 2, 4, 1, 3).reshape(4, -1)
    rows = dense("vit.embeddings.patch_embeddings.projection", patches)
    rows = np.vstack([weights["vit.embeddings.cls_token"][0], rows])
    rows, block = rows + weights["vit.embeddings.position_embeddings"][0], "vit.encoder.layer.0"
    queries, keys, values = (
        dense(f"{block}.attention.attention.{name}", norm(f"{block}.layernorm_before", rows))
        .reshape(5, 4, 4)
        .swapaxes(0, 1)
        for name in ("query", "key", "value")
    )
    mixed = softmax(queries @ keys.swapaxes(1, 2) / 2, axis=-1) @ values
    rows = rows + dense(f"{block}.attention.output.dense", mixed.swapaxes(0, 1).reshape(5, 16))
    hidden = dense(f"{block}.intermediate.dense", norm(f"{block}.layernorm_after", rows))
    rows = rows + dense(f"{block}.output.dense", hidden * (1 + erf(hidden / 2**0.5)) / 2)
    return dense("classifier", norm("vit.layernorm", rows[0]))


def test_a_vit_checkpoint_gives_what_numpy_gives(checkpoints):
    pixels = np.random.RandomState(0).randint(256, size=(1, 8, 8, 3)).astype(np.float32)
    ours = lct_tf.build_model(str(checkpoints / "vit"))(pixels).numpy()[0]
    np.testing.assert_allclose(ours, vit_in_numpy(vit_tensors(), pixels[0]), atol=1e-5)
    assert lct_tf.build_model(str(checkpoints / "vit"), image_size=12).input_shape[1] == 12


def test_timms_names_give_the_same_weights(checkpoints):
    like = Network(lct_tf.build_model(str(checkpoints / "vit"))).arrays()
    theirs, block = vit_tensors(), "vit.encoder.layer.0"
    timm = {"cls_token": theirs["vit.embeddings.cls_token"]}
    timm["pos_embed"] = theirs["vit.embeddings.position_embeddings"]
    for end in "weight", "bias":
        thirds = [
            theirs[f"{block}.attention.attention.{n}.{end}"] for n in ("query", "key", "value")
        ]
        timm[f"blocks.0.attn.qkv.{end}"] = np.concatenate(thirds)
        for name, old in {
            "patch_embed.proj": "vit.embeddings.patch_embeddings.projection",
            "blocks.0.norm1": f"{block}.layernorm_before",
            "blocks.0.attn.proj": f"{block}.attention.output.dense",
            "blocks.0.norm2": f"{block}.layernorm_after",
            "blocks.0.mlp.fc1": f"{block}.intermediate.dense",
            "blocks.0.mlp.fc2": f"{block}.output.dense",
            "norm": "vit.layernorm",
            "head": "classifier",
        }.items():
            timm[f"{name}.{end}"] = theirs[f"{old}.{end}"]
    np.testing.assert_equal(fitted("timm's", timm, like, keeps_head=True), like)


def test_bfloat16_is_read(tmp_path):
    header = b'{"x":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}'
    content = len(header).to_bytes(8, "little") + header + bytes.fromhex("c03f20c1")
    (tmp_path / "model.safetensors").write_bytes(content)
    assert read_tensors(str(tmp_path))["x"].tolist() == [1.5, -10]


@pytest.mark.skipif(not os.environ.get("LCT_HUB"), reason="This downloads; set LCT_HUB=1.")
def test_a_published_resnet_knows_a_temple():
    from PIL import Image, ImageOps
    from sklearn.datasets import load_sample_image

    photo = ImageOps.fit(Image.fromarray(load_sample_image("china.jpg")), (224, 224))
    model = lct_tf.build_model("timm/resnet18.a1_in1k")
    logits = model(np.float32(photo)[None]).numpy()[0]
    bell_cote, monastery, palace, stupa = 442, 663, 698, 832
    assert logits.argmax() in (bell_cote, monastery, palace, stupa)


@pytest.mark.parametrize(
    ("config", "changes", "cause"),
    [
        ({}, {"vit.layernorm.bias": None}, "no weights for norm.bias"),
        ({}, {"vit.layernorm.bias": np.zeros(3, "f")}, r"norm.bias has the shape \(3,\)"),
        ({}, {"vit.layernorm.bias": np.full(16, np.nan, "f")}, "not finite"),
        (
            {},
            {"vit.encoder.layer.1.output.dense.bias": np.zeros(16, "f")},
            "no place for: encoder_2",
        ),
        ({"model_type": "dinov2"}, {}, "of the kind dinov2"),
        ({"hidden_act": "relu"}, {}, "hidden_act=relu"),
        ({"hidden_size": "wide"}, {}, "lack or garble"),
    ],
)
def test_weights_that_do_not_fit_are_refused_by_name(config, changes, cause, tmp_path):
    tensors = {name: each for name, each in (vit_tensors() | changes).items() if each is not None}
    with pytest.raises(InputError, match=cause):
        lct_tf.build_model(str(write_checkpoint(tmp_path / "odd", VIT | config, tensors)))


def test_damaged_and_pickled_weights_are_refused(checkpoints, tmp_path):
    folder = shutil.copytree(checkpoints / "vit", tmp_path / "copy")
    os.truncate(folder / "model.safetensors", 3000)
    with pytest.raises(InputError, match="cut short"):
        lct_tf.build_model(str(folder))
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="Pickled weights are unsafe"):
        lct_tf.build_model(str(folder))


def test_head_only_then_a_new_head_then_a_student(checkpoints, tmp_path, in_one_process):
    source = shutil.copytree(checkpoints / "vit", tmp_path / "source")
    common = {
        "clients": 3,
        "workers": 1,
        "engine": "direct",
        "most_images": 300,
    }
    student = lct_tf.federate(
        **common,
        model="vit-lite-1/4",
        image_size=12,
        algorithm="distill",
        teacher=source,
        teacher_views=0,
        rounds=2,
        local_epochs=1,
        out=tmp_path / "student",
    )
    published = Network(lct_tf.build_model(str(source))).arrays()
    shutil.rmtree(source)

    teacher = RunFolder(student.folder / "teacher")
    trained = global_weights(teacher.kept_checkpoint().state)
    for path, values in published.items():
        if "head" not in path:
            np.testing.assert_array_equal(trained[path.replace("trainable/", "frozen/")], values)
    assert teacher.metrics.read()[0]["uplink_bytes"] == 3 * 4 * (16 + 1) * 10
    assert teacher.kept_record()["test_accuracy"] > 0.25
    stores = map(RunFolder(student.folder).client_store, range(3))
    taught = np.vstack([each.recall({"recall": ["teacher"]})["teacher_logits"] for each in stores])
    assert np.mean(taught.argmax(axis=1) == teacher.partition().train_labels) > 0.25

    digits = load_digits(n_class=3)
    np.savez(tmp_path / "three.npz", images=np.uint8(digits.images * 15), labels=digits.target)
    onward = {"dataset": tmp_path / "three.npz", "start": teacher.path, "out": tmp_path / "onward"}
    result = lct_tf.federate(**common, **onward, rounds=1, learning_rate=1e-7)
    weights = Network(lct_tf.load_model(result.folder)).arrays()
    assert weights["trainable/head.kernel"].shape == (16, 3)
    np.testing.assert_allclose(
        weights["trainable/norm.gamma"], trained["frozen/norm.gamma"], atol=1e-5
    )
    assert RunFolder(result.folder).start_file.exists()
    with pytest.raises(InputError, match="cannot go with a checkpoint as --teacher"):
        lct_tf.federate(
            algorithm="distill", teacher=checkpoints / "vit", noise_multiplier=1, update_clip_norm=1
        )
    common |= {"most_images": None, "seed": 1, "rounds": 1, "local_epochs": 0.2}
    again = lct_tf.federate(**common, start=teacher.path, out=tmp_path / "again")
    test = set(RunFolder(again.folder).partition().test)
    assert test >= set(teacher.partition().test)
    assert not test & set(teacher.partition().train)
