import numpy as np
import pytest
from sklearn.datasets import load_digits


@pytest.fixture
def photos(tmp_path, backbone, in_one_process):
    """Options of a run of the photos recipe, on three digits and the tiny backbone."""
    digits = load_digits(n_class=3)
    np.savez(tmp_path / "three.npz", images=np.uint8(digits.images * 15), labels=digits.target)
    data = {"dataset": tmp_path / "three.npz", "image_size": 16, "clients": 3, "beta": 0.1}
    return data | {"backbone": backbone, "out": tmp_path / "run", "progress": False}


@pytest.fixture
def without_export(monkeypatch):
    monkeypatch.setattr("lct_tf.pipeline.finish", lambda run: run.folder)
