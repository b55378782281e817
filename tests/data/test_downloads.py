"""Downloads from hosts that drop, stall, refuse, or send the wrong bytes."""

import hashlib
import io
import itertools

import numpy as np
import pytest
import safetensors.numpy

from lct_tf import InputError, __version__
from lct_tf.data.sources import medmnist
from lct_tf.models.pretrained.files import read_tensors
from tests.data.samples import IMAGES, LABELS, assert_holds, load

NAME = "breastmnist.npz"
CHUNK = 2**19  # What a transfer keeps of half the file.


@pytest.fixture
def content(host, monkeypatch):
    """Serves a stand-in for BreastMNIST of more than two chunks."""
    file = io.BytesIO()
    labels, padding = LABELS[:, None] % 2, np.random.RandomState(0).bytes(2 * CHUNK)
    np.savez(file, train_images=IMAGES[..., 0], train_labels=labels, padding=padding)
    host.files[NAME] = file.getvalue()
    md5 = hashlib.md5(file.getvalue()).hexdigest()
    monkeypatch.setitem(medmnist.DATASETS, "breastmnist", (md5, "a, b"))
    return file.getvalue()


def assert_loads():
    assert_holds(load("breastmnist"), IMAGES[..., :1], LABELS % 2)


def kept_bytes(tmp_path):
    paths = (tmp_path / "cache/downloads").iterdir()
    return sum(path.stat().st_size for path in paths if path.suffix != ".lock")


def test_a_file_is_fetched_once_and_under_our_name(host, content):
    assert_loads()
    assert load("breastmnist", image_size=4).class_names == ["a", "b"]
    assert [each["User-Agent"] for each in host.requests] == [f"lct-tf/{__version__}"]


@pytest.mark.parametrize(
    ("fault", "offsets"),
    [("drop", [CHUNK]), ("stall", [CHUNK]), ("silence", []), (503, []), (429, [])],
)
def test_a_passing_fault_is_retried_from_where_it_struck(host, content, impatient, fault, offsets):
    host.faults = iter([fault])
    assert_loads()
    assert set(host.offsets()) == set(offsets)


def test_a_host_that_cannot_resume_is_asked_for_the_whole_file(host, content):
    host.faults, host.resumes = iter(["drop"]), False
    assert_loads()


@pytest.mark.parametrize(
    ("fault", "message"),
    [("drop", "was dropped"), ("stall", "was silent"), ("trickle", "too slow")],
)
def test_a_lasting_fault_is_named_and_the_next_command_resumes(
    host, content, impatient, fault, message
):
    host.faults = itertools.repeat(fault)
    with pytest.raises(InputError, match=f"{message}.* resumes after the first 524,288 bytes"):
        load("breastmnist")
    host.faults, host.requests = iter(()), []
    assert_loads()
    assert set(host.offsets()) == {CHUNK}


@pytest.mark.parametrize(("status", "message"), [(403, "403 Forbidden"), (404, "404 Not Found")])
def test_a_refusal_is_named_and_not_retried(host, content, tmp_path, status, message):
    host.faults = iter([status])
    with pytest.raises(InputError, match=message):
        load("breastmnist")
    assert (len(host.requests), kept_bytes(tmp_path)) == (1, 0)


def test_a_closed_port_is_named(host, content):
    host.server_close()
    with pytest.raises(InputError, match=r"npz: \[Errno \d+\] Connection refused.$"):
        load("breastmnist")


def test_wrong_bytes_are_not_kept(host, content, tmp_path):
    host.files[NAME] = content[::-1]
    with pytest.raises(InputError, match=f"its MD5 is {hashlib.md5(content[::-1]).hexdigest()}"):
        load("breastmnist")
    assert kept_bytes(tmp_path) == 0
    host.files[NAME] = content
    assert_loads()


def test_sha256_is_checked_where_it_is_known(host, content):
    host.files["pneumoniamnist.npz"] = content
    with pytest.raises(InputError, match=f"its SHA256 is {hashlib.sha256(content).hexdigest()}"):
        load("pneumoniamnist")


def test_a_download_damaged_in_the_cache_is_fetched_again(host, content, tmp_path):
    (tmp_path / "cache/downloads").mkdir(parents=True)
    (tmp_path / "cache/downloads" / NAME).write_bytes(bytes(4096) + content[4096:])
    assert_loads()


def test_a_mirror_may_be_a_folder(content, monkeypatch, tmp_path):
    monkeypatch.setenv("LCT_MIRROR", tmp_path.as_uri())
    with pytest.raises(InputError, match="No such file"):
        load("breastmnist")
    (tmp_path / NAME).write_bytes(content)
    assert_loads()


def test_a_checkpoint_from_hugging_face_is_held_to_its_sha256(monkeypatch, tmp_path):
    content = safetensors.numpy.save({"x": np.ones(2, np.float32)})
    blob, link = tmp_path / hashlib.sha256(content).hexdigest(), tmp_path / "model.safetensors"
    link.symlink_to(blob.name)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: link)
    blob.write_bytes(content)
    assert read_tensors("maker/model")["x"].tolist() == [1, 1]
    blob.write_bytes(content[:-4] + bytes(4))
    with pytest.raises(InputError, match="SHA-256 is not the published one"):
        read_tensors("maker/model")
