"""Distilling: the student trains on the very views that the teacher has answered."""

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import lct_tf
from lct_tf.federated.tasks import train
from lct_tf.runs.folder import RunFolder


@pytest.fixture
def student(photos, without_export, tmp_path):
    teacher = lct_tf.federate(**photos | {"out": tmp_path / "teacher"}, head_only=True)
    options = {"backbone": None, "algorithm": "distill", "teacher": teacher.path, "rounds": 2}
    return photos | options | {"local_epochs": 0.1, "solve_head": False, "teacher_views": 2}


def test_each_target_is_the_teachers_answer_for_what_the_student_sees(student, monkeypatch):
    seen, data_of = [], train._data
    monkeypatch.setattr(train, "_data", lambda *given: seen.append(data_of(*given)) or seen[-1])
    folder = lct_tf.federate(**student)

    teacher, training = lct_tf.load_model(student["teacher"]), folder.config().settings.training
    assert len(seen) == 6
    assert not (training.shift)
    assert not (training.mirror)
    for data in seen:
        wanted = teacher(np.float32(data["images"]))
        np.testing.assert_allclose(data["teacher_logits"], wanted, atol=1e-2)
    views = {image.tobytes() for data in seen for image in data["images"]}
    assert len(views) == 2 * len(folder.partition().train)


def test_unlabelled_images_are_used_but_not_copies_of_test_images(student, tmp_path, caplog):
    digits, folder = load_digits(n_class=3), tmp_path / "unlabelled"
    (folder / "deeper").mkdir(parents=True)
    for row in RunFolder(student["teacher"]).partition().test[:4]:
        Image.fromarray(np.uint8(digits.images[row] * 15)).save(folder / f"{row}.png")
    for number in range(30):
        Image.new("RGB", (40, 30), (255, 255, 250 - number)).save(
            folder / "deeper" / f"{number}.jpg"
        )
    (folder / "broken.png").write_bytes(b"no picture")

    run = lct_tf.federate(**student, unlabelled=folder)

    assert "4 unlabelled images are held-out ones" in caplog.text
    assert "broken.png" in caplog.text
    views = np.concatenate(
        [np.load(f)["views"] for f in run.path.glob("clients/*/kept_teacher.npz")]
    )
    assert len(views) == 2 * len(run.partition().train)
    assert 30 <= np.sum(views.min(axis=(1, 2, 3)) > 120) <= 60  # Digits have a black ground.
