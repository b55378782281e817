"""The choice of engine and runner."""

import contextlib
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
from lct_tf.settings import Execution, Settings, TrainingSettings

if TYPE_CHECKING:
    from lct_tf.federated.plan import RoundPlan
    from lct_tf.federated.rounds import Federation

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


def round_plan(engine: str, config: RunConfig) -> "RoundPlan":
    """The plan from the cache, or else compiled in a child, which keeps TFF out of this process."""
    recipe = engine, config.settings.method.algorithm, config.settings.training, config.model_spec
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
    from lct_tf.federated.worker import Worker

    with contextlib.closing(_runner(config.settings, execution, trains=bool(plan))) as runner:
        runner.install(Worker, dataset.image_file, config.model_spec, plan)
        yield runner


def federation(
    plan: "RoundPlan", runner: Runner, config: RunConfig, partition: Partition, dataset: Dataset
) -> "Federation":
    from lct_tf.federated.exporting import Exporter
    from lct_tf.federated.rounds import Federation
    from lct_tf.federated.worker import Worker

    trainable = None
    if config.settings.method.client_runtime == "litert":
        _log.info("Making the trainable model for the clients.")
        [weights] = runner.map(Worker.initial_weights, [(config.settings.method.seed,)])
        trainable = Exporter(runner, config, partition, weights).export("trainable")
    return Federation(plan, runner, config.settings, partition, dataset.labels, trainable)


def check_runner(execution: Execution) -> None:
    if execution.ray_address and execution.runner != "ray":
        raise InputError("--ray_address goes with --runner=ray.")
    if execution.runner == "ray" and not importlib.util.find_spec("ray"):
        raise InputError("--runner=ray needs Ray: pip install ray")


def _runner(settings: Settings, execution: Execution, trains: bool) -> Runner:
    import tensorflow as tf

    cohort = max(settings.method.cohort_sizes)
    if execution.runner == "ray":
        from lct_tf.federated.ray_runner import RayRunner

        return RayRunner(execution.ray_address, execution.workers or cohort)
    with quiet.muted_stderr():
        gpus = len(tf.config.list_physical_devices("GPU"))
    available = gpus or available_cores()
    if trains and settings.is_central:  # One model, so the cores share each step.
        return LocalRunner(1, threads=execution.workers or available_cores(), gpus=gpus)
    return LocalRunner(
        execution.workers or min(available, cohort if trains else available), gpus=gpus
    )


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
