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
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from lct_tf import files, quiet, user_code
from lct_tf.children import Child, available_cores
from lct_tf.data.dataset import Dataset
from lct_tf.errors import InputError
from lct_tf.federated.runner import LocalRunner, Runner
from lct_tf.models.registry import ModelSpec
from lct_tf.runs.config import RunConfig
from lct_tf.settings import Execution, Settings

if TYPE_CHECKING:
    from lct_tf.federated.plan import RoundPlan

_log = logging.getLogger(__name__)

_COMPILERS = {"tff": "tff_pipelines.compiler", "direct": "lct_tf.federated.direct"}
_CACHED_PLANS = 50

_compiled_here: set[Path] = set()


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


def round_plan(engine: str, settings: Settings, model: ModelSpec) -> "RoundPlan":
    """The plan from the cache, or else compiled in a child, which keeps TFF out of this process."""
    aggregation = settings.aggregation
    if engine != "tff" and (flags := aggregation.tff_flags()):
        raise InputError(
            f"{flags[0]} comes from tff.aggregators, so it needs --engine=tff and the TFF stack."
        )
    expected_clients = settings.method.cohort_sizes[0] if aggregation.is_private else 1
    recipe = settings.method.algorithm, settings.training, model, aggregation, expected_clients
    key = _plan_key((engine, recipe, user_code.fingerprint(settings.code_names)))
    path = files.cache_folder("plans") / f"{key}.json.gz"
    with FileLock(files.cache_folder("locks") / key[:2]):  # Runs often want the same plan.
        # A user's file may import others, whose changes the key would miss.
        is_reusable = path in _compiled_here or not any(
            map(user_code.is_named, settings.code_names)
        )
        if is_reusable and (stored := files.read_checked(path)):
            return _parse(stored.decode())
        _log.info("Compiling the round with the %s engine.", engine)
        with contextlib.closing(Child("The compiler", {"CUDA_VISIBLE_DEVICES": ""})) as child:
            child.start(_compile, engine, settings.code_names, recipe)
            quiet.import_tensorflow()  # Meanwhile.
            text = child.result()
        files.write_checked(path, text.encode())
    _compiled_here.add(path)
    with contextlib.suppress(FileNotFoundError):  # Another run may be tidying up too.
        for old in sorted(path.parent.iterdir(), key=lambda p: -p.stat().st_mtime)[_CACHED_PLANS:]:
            old.unlink()
    return _parse(text)


def plan_for_sites(settings: Settings, model: ModelSpec) -> "RoundPlan":
    """There, the secure sum is Flower's and no part of the plan."""
    aggregation = dataclasses.replace(settings.aggregation, secure_sum=False)
    return round_plan("direct", dataclasses.replace(settings, aggregation=aggregation), model)


@contextlib.contextmanager
def running_workers(
    config: RunConfig, dataset: Dataset, execution: Execution, trains: bool = False
) -> Iterator[Runner]:
    """Ready to evaluate and export. For training, `install` follows with a plan."""
    quiet.import_tensorflow()
    with contextlib.closing(_runner(config.settings, execution, trains)) as runner:
        if not trains:
            install(runner, dataset, config.model_spec)
        yield runner


def install(
    runner: Runner, dataset: Dataset, model: ModelSpec, plan: "RoundPlan | None" = None
) -> None:
    from lct_tf.federated.worker import Worker

    runner.install(Worker, dataset.image_file, model, plan)
    if plan:
        plan.load_at_server()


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


def _compile(engine: str, code_names: tuple[str, ...], recipe: tuple[Any, ...]) -> str:
    from lct_tf.federated.program import Program

    compiler = importlib.import_module(_COMPILERS[engine])
    with user_code.blamed(code_names):
        return compiler.compile_plan(Program.named(*recipe)).to_json()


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
