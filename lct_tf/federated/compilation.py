"""Chooses the engine, and compiles a job's round plan with it."""

import contextlib
import hashlib
import importlib
import importlib.metadata
import importlib.util
import logging
from pathlib import Path
from typing import Any

from filelock import FileLock

from lct_tf import files, quiet, user_code
from lct_tf.errors import InputError
from lct_tf.federated.job import Job
from lct_tf.federated.plan import RoundPlan
from lct_tf.process_pool import Child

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


def round_plan(engine: str, job: Job) -> RoundPlan:
    """Returns a job's plan from the cache, or compiles it in a child process to isolate TFF."""
    settings, model = job.config.settings, job.model
    aggregation = settings.aggregation
    expected_clients = settings.method.cohort_sizes[0] if aggregation.is_private else 1
    recipe = settings.method.algorithm, settings.training, model, aggregation, expected_clients
    key = _plan_key((engine, recipe, user_code.fingerprint(settings.code_names)))
    path = files.cache_folder("plans") / f"{key}.json.gz"
    # The lock lets concurrent runs compile a shared plan only once.
    with FileLock(files.cache_folder("locks") / key[:2], mode=files.PRIVATE):
        # A user's file may import others, whose changes the key would miss.
        has_user_code = any(map(user_code.is_named, settings.code_names))
        is_reusable = path in _compiled_here or not has_user_code
        if is_reusable and (stored := files.read_checked(path)):
            return RoundPlan.from_json(stored.decode())
        _log.info("Compiling the round with the %s engine.", engine)
        with contextlib.closing(Child("The compiler", {"CUDA_VISIBLE_DEVICES": ""})) as child:
            child.start(_compile, engine, settings.code_names, recipe)
            quiet.import_tensorflow()  # This overlaps with the child's work.
            text = child.result()
        files.write_checked(path, text.encode())
    _compiled_here.add(path)
    with contextlib.suppress(FileNotFoundError):  # Another run may be tidying up too.
        for old in sorted(path.parent.iterdir(), key=lambda p: -p.stat().st_mtime)[_CACHED_PLANS:]:
            old.unlink()
    return RoundPlan.from_json(text)


def _compile(engine: str, code_names: tuple[str, ...], recipe: tuple[Any, ...]) -> str:
    with quiet.paused_collector():
        from lct_tf.federated.program import Program

        compiler = importlib.import_module(_COMPILERS[engine])
    with user_code.blamed(code_names):
        return compiler.compile_plan(Program.named(*recipe)).to_json()


def _plan_key(recipe: object) -> str:
    """Hashes all that a plan depends on: the settings, our source and the libraries' versions."""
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
