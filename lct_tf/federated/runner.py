"""Runners: where the workers are. The local one keeps them as child processes."""

import os
import platform
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import wait
from typing import Any, Protocol, TypeVar

from lct_tf.children import Child

Value = TypeVar("Value")

# How many finished results may wait for an earlier one, for each worker. This bounds memory.
_LOOKAHEAD = 8


class Runner(Protocol):
    def install(self, make_worker: Callable[..., Any], *arguments: Any) -> None:
        """Builds the resident object in every worker."""

    def map(
        self, method: Callable[..., Value], calls: Iterable[tuple[Any, ...]]
    ) -> Iterator[Value]:
        """Calls a method of the resident object for each tuple, and yields in the order given."""

    def close(self) -> None: ...


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def worker_environment(threads: int = 1) -> dict[str, str]:
    """Single-threaded workers are faster together, and give the same bits however many they are."""
    environment = {
        "TF_NUM_INTRAOP_THREADS": str(threads),
        "TF_NUM_INTEROP_THREADS": "1",
        "OMP_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": "1",
    }
    if platform.machine() == "x86_64":  # TensorFlow leaves oneDNN off on many of these.
        environment["TF_ENABLE_ONEDNN_OPTS"] = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1")
    return environment


def gpu_environment(worker: int, gpus: int) -> dict[str, str]:
    """Gives each worker one GPU, in turn."""
    if not gpus:
        return {}
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    devices = listed.split(",") if listed else [str(number) for number in range(gpus)]
    return {"CUDA_VISIBLE_DEVICES": devices[worker % gpus]}


class LocalRunner:
    def __init__(self, workers: int, threads: int = 1, gpus: int = 0) -> None:
        self._children = [
            Child(f"Worker {n + 1}", worker_environment(threads) | gpu_environment(n, gpus))
            for n in range(workers)
        ]

    def install(self, make_worker: Callable[..., Any], *arguments: Any) -> None:
        for child in self._children:
            child.start(_install, make_worker, *arguments)
        for child in self._children:
            child.result()

    def map(
        self, method: Callable[..., Value], calls: Iterable[tuple[Any, ...]]
    ) -> Iterator[Value]:
        waiting = enumerate(calls)
        idle = list(self._children)
        running: dict[Any, int] = {}
        finished: dict[int, Value] = {}
        due = 0
        while True:
            while idle and len(finished) < _LOOKAHEAD * len(self._children):
                if (call := next(waiting, None)) is None:
                    break
                child = idle.pop()
                child.start(_call, method, *call[1])
                running[child] = call[0]
            if due in finished:
                yield finished.pop(due)
                due += 1
            elif running:
                ready: Any = wait(list(running))[0]
                finished[running.pop(ready)] = ready.result()
                idle.append(ready)
            else:
                return

    def close(self) -> None:
        for child in self._children:
            child.close()


_resident: Any = None  # Set only in a worker process.


def _install(make_worker: Callable[..., Any], *arguments: Any) -> None:
    global _resident
    _resident = make_worker(*arguments)


def _call(method: Callable[..., Value], *arguments: Any) -> Value:
    return method(_resident, *arguments)
