import concurrent.futures
import ctypes
import os
import shutil

import numpy as np
import pytest
from filelock import FileLock
from sklearn.datasets import load_digits

from lct_tf.backends.sites.messages import refusal
from tests.isolation import bring_loopback_up
from tests.sites.clinics import write_clinics
from tests.sites.hosts import Hosts
from tests.sites.threads import Serial, Threads

_NETWORK = 0x40000000


@pytest.fixture(autouse=True)
def own_network(monkeypatch):
    """Moves this thread, and so all that it starts, into a network namespace with only loopback."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as usual:
        if libc.unshare(_NETWORK):
            pytest.skip("This opens ports, and only root can make a network namespace for them.")
        bring_loopback_up()
        yield
        assert libc.setns(usual.fileno(), _NETWORK) == 0


@pytest.fixture
def hosts(own_network, tmp_path):
    if not shutil.which("ip"):
        pytest.skip("This needs iproute2.")
    made = Hosts(tmp_path)
    yield made
    made.close()


@pytest.fixture
def threads(own_network, in_one_process, tmp_path, monkeypatch):
    from lct_tf.backends.sites.site import Site  # This needs Flower.

    perform = Site._perform

    def watched(site, request):
        out, partition = site.folder.name, site._local.partition
        numbers = site._local.dataset.image_file.map()[:, 0, 0, 0]
        made.splits[out] = set(numbers[partition.train]), set(numbers[partition.test])
        made.requests.append((out, request))
        return refusal("failed") if made.refuses(out, request) else perform(site, request)

    monkeypatch.setattr(Site, "_perform", watched)
    monkeypatch.setattr("lct_tf.api.joining.LocalRunner", Serial)
    monkeypatch.setattr("lct_tf.api.serving.LocalRunner", Serial)
    monkeypatch.setenv("LCT_CACHE", str(tmp_path / "cache"))
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        yield (made := Threads(tmp_path, pool))


@pytest.fixture(scope="session")
def clinics(shared_folder):
    """Of PneumoniaMNIST if $LCT_PNEUMONIA names its file, and else of two digits."""
    folder = shared_folder / "clinics"
    with FileLock(shared_folder / "clinics.lock"):
        if not folder.exists():
            if path := os.environ.get("LCT_PNEUMONIA"):
                stored = np.load(path)
                images, labels = stored["train_images"][:900], stored["train_labels"][:900, 0]
            else:
                digits = load_digits(n_class=2)
                images, labels = np.uint8(digits.images * 15), digits.target
            write_clinics(folder, images, labels)
    return folder
