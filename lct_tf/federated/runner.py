"""Defines runners, which host the workers. The local one keeps them as child processes."""

import ctypes.util
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

from lct_tf import quiet
from lct_tf.ordering import in_order
from lct_tf.process_pool import Children

Value = TypeVar("Value")


class Runner(Protocol):
    def install(self, make_worker: Callable[..., Any], *arguments: Any) -> None:
        """Builds the resident object in every worker, in place of any earlier one."""

    def map(
        self, method: Callable[..., Value], calls: Iterable[tuple[Any, ...]]
    ) -> Iterator[Value]:
        """Calls a method of the resident object for each tuple, and yields in the order given."""

    def close(self) -> None: ...


def call(runner: Runner, method: Callable[..., Value], *arguments: Any) -> Value:
    """Calls a method of the resident object once, in any worker."""
    [value] = runner.map(method, [arguments])
    return value


def worker_environment(threads: int = 1) -> dict[str, str]:
    """Returns a worker's thread settings. One thread each is faster, and reproducible."""
    environment = {
        "TF_NUM_INTRAOP_THREADS": str(threads),
        "TF_NUM_INTEROP_THREADS": "1",
        "OMP_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": "1",
    }
    if platform.machine() == "x86_64":  # TensorFlow leaves oneDNN off on many of these.
        environment["TF_ENABLE_ONEDNN_OPTS"] = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1")
    return environment


def count_gpus() -> int:
    """Counts the GPUs. It loads TensorFlow, which is slow, only if there is a driver."""
    if not any(map(ctypes.util.find_library, ("cuda", "amdhip64", "Metal"))):
        return 0
    quiet.import_tensorflow()
    import tensorflow as tf

    with quiet.muted_stderr():
        return len(tf.config.list_physical_devices("GPU"))


def gpu_environment(worker: int, gpus: int) -> dict[str, str]:
    """Gives each worker one GPU, in turn."""
    if not gpus:
        return {}
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    devices = listed.split(",") if listed else [str(number) for number in range(gpus)]
    return {"CUDA_VISIBLE_DEVICES": devices[worker % gpus]}


class LocalRunner:
    def __init__(self, workers: int, threads: int = 1, gpus: int = 0) -> None:
        shared = worker_environment(threads)
        environments = (shared | gpu_environment(n, gpus) for n in range(workers))
        self._children = Children("Worker", environments)

    def install(self, make_worker: Callable[..., Any], *arguments: Any) -> None:
        self._children.settle()
        calls = [(install_resident, make_worker, *arguments)] * len(self._children)
        list(in_order(self._children, calls))  # All are idle, so each takes one.

    def map(
        self, method: Callable[..., Value], calls: Iterable[tuple[Any, ...]]
    ) -> Iterator[Value]:
        return in_order(self._children, ((call_resident, method, *each) for each in calls))

    def close(self) -> None:
        self._children.close()


class OnDemandRunner:
    """Has one worker, which starts when it is first called, and again after each `close`."""

    def __init__(self) -> None:
        self._running: LocalRunner | None = None

    def install(self, make_worker: Callable[..., Any], *arguments: Any) -> None:
        self._resident = make_worker, *arguments
        if self._running:
            self._running.install(*self._resident)

    def map(
        self, method: Callable[..., Value], calls: Iterable[tuple[Any, ...]]
    ) -> Iterator[Value]:
        if not self._running:
            self._running = LocalRunner(1)
            self._running.install(*self._resident)
        return self._running.map(method, calls)

    def close(self) -> None:
        if self._running:
            self._running.close()
            self._running = None


_resident: Any = None  # Set only in a worker process.


def install_resident(make_worker: Callable[..., Any], *arguments: Any) -> None:
    global _resident
    _resident = make_worker(*arguments)


def call_resident(method: Callable[..., Value], *arguments: Any) -> Value:
    return method(_resident, *arguments)
