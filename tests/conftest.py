import os
import shutil

import pytest
from filelock import FileLock
from hypothesis import settings

from lct_tf import quiet
from lct_tf.federated.runner import InlineRunner, worker_environment
from tests.checkpoints import write_checkpoints
from tests.commands import SHORT_RUN, lct

os.environ.update(quiet.ENVIRONMENT | worker_environment())
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def shared_folder(tmp_path_factory):
    """One folder for all of xdist's workers, so that each plan is compiled once."""
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["LCT_CACHE"] = str(folder / "cache")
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
def exported_run(finished_run, shared_folder):
    """The same with every format."""
    run = shared_folder / "exported run"
    with FileLock(shared_folder / "exported.lock"):
        if not run.exists():
            shutil.copytree(finished_run, run)
            flags = "--format=integer,float16,float32", "--trainable", "--calibration=omse"
            lct("export", f"--run={run}", "--workers=1", *flags)
    return run


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    """Folders of a tiny ViT and a tiny Swin, as Transformers saves them."""
    return write_checkpoints(tmp_path_factory.mktemp("checkpoints"))


@pytest.fixture
def in_one_process(monkeypatch):
    """Saves starting TensorFlow twice for every run, where a test is not about processes."""
    from lct_tf.api import machinery
    from lct_tf.federated import direct, worker
    from lct_tf.federated.program import Program

    def round_plan(engine, settings, model):
        recipe = settings.method.algorithm, settings.training, model, settings.aggregation, 1
        return direct.compile_plan(Program.named(*recipe))

    monkeypatch.setattr(machinery, "_runner", lambda *_: InlineRunner())
    monkeypatch.setattr(machinery, "round_plan", round_plan)
    yield
    worker._resident_model.cache_clear()
