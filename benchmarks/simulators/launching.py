"""Starts a simulator in a network namespace of its own, since two of them open ports."""

import os
import subprocess
import tempfile
import threading
from collections.abc import Generator

from benchmarks.simulators.load import Load
from lct_tf.federated.runner import worker_environment

_ISOLATED = "unshare --map-root-user --net --pid --fork --kill-child --mount-proc".split()  # noqa: SIM905
_STAY_HOME = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "RAY_ADDRESS": "local",  # Or Ray joins the last cluster that was started here, dead or not.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def figures_of(
    python: str, module: str, load: Load, seconds: float
) -> Generator[float, None, None]:
    """Yields what a simulator reports, until it ends, the time is up or the generator is closed."""
    command = [python, "-m", f"benchmarks.simulators.{module}", load.as_argument()]
    # TFF runs its clients as threads of one process, so it keeps all cores.
    tuning = {"TF_ENABLE_ONEDNN_OPTS": "1"} if module == "stock_tff" else worker_environment()
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            [*_ISOLATED, "sh", "-c", 'ip link set lo up && "$@"', "sh", *command],
            env=os.environ | _STAY_HOME | tuning,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as process,
    ):
        (limit := threading.Timer(seconds, process.kill)).start()
        try:
            for line in process.stdout or ():
                if line.startswith("FIGURE "):
                    yield float(line.split()[1])
            if process.wait() and limit.is_alive():
                errors.seek(0)
                raise RuntimeError(f"{module} failed:\n{errors.read()[-3000:]}")
        finally:
            limit.cancel()
            process.kill()
