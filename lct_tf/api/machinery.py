"""The choice of engine and runner."""

import contextlib
import dataclasses
import hashlib
import importlib
import importlib.metadata
import importlib.util
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from lct_tf import files, quiet
from lct_tf.children import Child, available_cores
from lct_tf.data.dataset import Dataset
from lct_tf.data.partitions import Partition
from lct_tf.errors import InputError
from lct_tf.federated.runner import LocalRunner, Runner
from lct_tf.models.registry import ModelSpec
from lct_tf.runs.config import RunConfig
from lct_tf.settings import Execution, TrainingSettings
from lct_tf.training.class_weights import resolve_class_weights

if TYPE_CHECKING:
    from lct_tf.federated.plan import RoundPlan

_log = logging.getLogger(__name__)

_COMPILERS = {"tff": "tff_pipelines.compiler", "direct": "lct_tf.federated.direct"}
_CACHED_PLANS = 50


def choose_engine(requested: str | None) -> str:
    if importlib.util.find_spec("tensorflow_federated"):
        return requested or "tff"
    if requested == "tff":
        raise InputError(
            "--engine=tff needs TensorFlow Federated, which is not installed. "
            "Use --engine=direct, or install the TFF stack as the README says."
        )
    if requested is None:
        _log.info("TensorFlow Federated is not installed, so the direct engine runs the rounds.")
    return "direct"


def round_plan(engine: str, config: RunConfig, partition: Partition) -> "RoundPlan":
    """The plan from the cache, or else compiled in a child, which keeps TFF out of this process."""
    training = config.settings.training
    weights = resolve_class_weights(training.class_weights, partition.class_counts.sum(axis=0))
    training = dataclasses.replace(training, class_weights=weights)
    recipe = engine, config.settings.method.algorithm, training, config.model_spec
    path = files.cache_folder("plans") / f"{_plan_key(recipe)}.json"
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        return _parse(path.read_text())
    _log.info("Compiling the round with the %s engine.", engine)
    with contextlib.closing(Child("The compiler", {"CUDA_VISIBLE_DEVICES": ""})) as child:
        child.start(_compile, *recipe)
        quiet.import_tensorflow()  # Meanwhile.
        text = child.result()
    files.write_bytes(path, text.encode())
    with contextlib.suppress(FileNotFoundError):  # Another run may be tidying up too.
        for old in sorted(path.parent.iterdir(), key=lambda p: -p.stat().st_mtime)[_CACHED_PLANS:]:
            old.unlink()
    return _parse(text)


@contextlib.contextmanager
def running_workers(
    config: RunConfig, dataset: Dataset, execution: Execution, plan: "RoundPlan | None" = None
) -> Iterator[Runner]:
    quiet.import_tensorflow()
    import tensorflow as tf

    from lct_tf.federated.worker import Worker

    with quiet.muted_stderr():
        gpus = len(tf.config.list_physical_devices("GPU"))
    workers, threads = execution.workers or gpus or available_cores(), 1
    if plan and config.settings.is_central:  # One model, so the cores share each step.
        workers, threads = 1, workers
    elif plan and not execution.workers:
        workers = min(workers, max(config.settings.method.cohort_sizes))
    with contextlib.closing(LocalRunner(workers, threads, gpus)) as runner:
        runner.install(Worker, dataset.image_file, config.model_spec, plan)
        yield runner


def _compile(engine: str, algorithm: str, training: TrainingSettings, model: ModelSpec) -> str:
    from lct_tf.federated.program import Program

    compiler = importlib.import_module(_COMPILERS[engine])
    return compiler.compile_plan(Program.named(algorithm, training, model)).to_json()


def _parse(text: str) -> "RoundPlan":
    quiet.import_tensorflow()
    from lct_tf.federated.plan import RoundPlan

    return RoundPlan.from_json(text)


def _plan_key(recipe: object) -> str:
    """Covers all that a plan is made from: the settings, our source and the libraries."""
    libraries = sorted(
        f"{found.name} {found.version}"
        for name in ("tensorflow", "tensorflow_cpu", "keras", "tensorflow_federated")
        for found in importlib.metadata.distributions(name=name)
    )
    digest = hashlib.sha256(repr((recipe, libraries)).encode())
    root = Path(__file__).parents[2]
    for source in sorted([*root.glob("lct_tf/**/*.py"), *root.glob("tff_pipelines/*.py")]):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:32]
