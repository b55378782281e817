import functools
import gc
import importlib.util
import os
import shutil
import types
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from lct_tf import quiet
from lct_tf.federated.runner import worker_environment
from lct_tf.graph import Graph
from tests import clinic
from tests.checkpoints import write_checkpoints
from tests.commands import SHORT_RUN, lct
from tests.file_host import FileHost
from tests.inline import InlineRunner
from tests.isolation import own_network
from tests.mobilenet import mobilenet_file

os.environ.update(quiet.ENVIRONMENT | worker_environment())
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


class NeedsFlower(pytest.Module):
    """Stands for a module that cannot even be imported here, so that its absence is reported."""

    def collect(self):
        pytest.skip(f"All of {self.nodeid} needs Flower, from the sites extra.")


def pytest_pycollect_makemodule(module_path, parent):
    if module_path.parent == Path(__file__).parent / "sites" and not importlib.util.find_spec(
        "flwr"
    ):
        return NeedsFlower.from_parent(parent, path=module_path)
    return None


def pytest_collection_finish(session):
    gc.freeze()  # Or every full collection would search all that has been imported.
    gc.set_threshold(50_000)  # Building a graph makes millions of objects, and little garbage.


@pytest.fixture(scope="session", autouse=True)
def shared_folder(tmp_path_factory):
    """One folder for all of xdist's workers, so that each plan is compiled once."""
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["LCT_CACHE"] = str(folder / "cache")
    os.environ["XDG_STATE_HOME"] = str(folder / "state")
    os.environ["TFDS_DATA_DIR"] = str(folder / "tfds")
    return folder


@pytest.fixture(scope="session")
def finished_run(shared_folder):
    """A short run of the real command. Tests that change it take `run_copy`."""
    run = shared_folder / "finished run"
    with FileLock(shared_folder / "finished.lock"):
        if not (run / "report.html").exists():
            done = lct("federate", *SHORT_RUN, "--rounds=6", "--workers=1", f"--out={run}")
            (shared_folder / "stdout.txt").write_text(done.stdout)
            (shared_folder / "stderr.txt").write_text(done.stderr)
    return run


@pytest.fixture
def run_copy(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")


@pytest.fixture(scope="session")
def longer_run(finished_run, shared_folder):
    """The same, extended until few answers are so close that rounding decides them."""
    run = shared_folder / "longer run"
    with FileLock(shared_folder / "longer.lock"):
        if not run.exists():
            shutil.copytree(finished_run, run)
            lct("federate", *SHORT_RUN, "--rounds=60", "--workers=1", f"--out={run}")
    return run


@pytest.fixture(scope="session")
def exported_run(longer_run, shared_folder):
    """The same with every format."""
    run = shared_folder / "exported run"
    with FileLock(shared_folder / "exported.lock"):
        if not run.exists():
            shutil.copytree(longer_run, run)
            flags = "--format=integer,float16,float32", "--trainable", "--int8_calibration=omse"
            lct("export", f"--run={run}", "--workers=1", *flags)
    return run


@pytest.fixture(scope="session")
def clinic_run(shared_folder):
    """A run of two classes with an operating point. Its images are in `scans` beside it."""
    run = shared_folder / "clinic" / "run"
    with FileLock(shared_folder / "clinic.lock"):
        if not run.exists():
            options = clinic.write_scans(run.with_name("scans"), range(1200)) | clinic.TRAINING
            options |= {"model": clinic.write_model(run.parent), "group_column": "age", "out": run}
            flags = "--held_out_sites", "--format=integer,float32", "--engine=direct", "--workers=1"
            lct("federate", *flags, *(f"--{name}={each}" for name, each in options.items()))
    return run


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    """Folders of a tiny ViT and a tiny Swin, as Transformers saves them."""
    return write_checkpoints(tmp_path_factory.mktemp("checkpoints"))


@pytest.fixture(scope="session")
def backbone(shared_folder):
    """A float TFLite file of a tiny MobileNet with random weights."""
    path = shared_folder / "mobilenet.tflite"
    with FileLock(shared_folder / "mobilenet.lock"):
        if not path.exists():
            path.write_bytes(mobilenet_file())
    return path


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A web server on loopback that is the mirror, with an empty cache and no pauses."""
    with own_network(), FileHost() as server:
        monkeypatch.setenv("LCT_MIRROR", server.url)
        monkeypatch.setenv("LCT_CACHE", str(tmp_path / "cache"))
        # Even without a namespace, a request for a public address gets no further than this.
        for name in "http_proxy", "https_proxy":
            monkeypatch.setenv(name, server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("tenacity.nap.time", types.SimpleNamespace(sleep=lambda seconds: None))
        yield server


@pytest.fixture
def impatient(monkeypatch, fault):
    """Shortens the time limit of downloads that the test's `fault` runs into."""
    if fault in ("silence", "stall"):
        monkeypatch.setattr("lct_tf.data.transfer._SILENCE_SECONDS", 0.5)
    if fault == "trickle":
        monkeypatch.setattr("lct_tf.data.transfer._CHUNK_SECONDS", 1.5)


@functools.lru_cache(32)
def _session_of(definition, inputs, outputs, initializer):
    return Graph(definition, dict(inputs), dict(outputs), initializer)._run


def _shared_session(graph):
    feeds, fetches = tuple(graph.inputs.items()), tuple(graph.outputs.items())
    return _session_of(graph.definition, feeds, fetches, graph.initializer)


@pytest.fixture
def in_one_process(monkeypatch):
    """Saves starting TensorFlow twice for every run, where a test is not about processes.

    Runs and sites that have the same graph also share its session, which is slow to optimise.
    """
    from lct_tf.federated.inference import resident_model

    class Compiler:
        def __init__(self, *_):
            pass

        def start(self, compile_plan, *arguments):
            resident_model.cache_clear()  # Compiling invalidates Keras 2 models.
            self.result = lambda: compile_plan(*arguments)

        def close(self):
            pass

    monkeypatch.setattr("lct_tf.backends.simulated._runner", lambda *_: InlineRunner())
    monkeypatch.setattr("lct_tf.api.training.choose_engine", lambda _: "direct")
    monkeypatch.setattr("lct_tf.federated.compilation.Child", Compiler)
    monkeypatch.setattr(Graph, "loaded", _shared_session)
    yield
    resident_model.cache_clear()
