"""Runs workers as actors of a Ray cluster. This is the only module that imports Ray."""

import collections
import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from lct_tf import quiet
from lct_tf.data.dataset import ImageFile
from lct_tf.errors import InputError, RunError
from lct_tf.federated.runner import Value, call_resident, install_resident, worker_environment
from lct_tf.ordering import in_order
from lct_tf.process_pool import caught

_log = logging.getLogger(__name__)

_ATTEMPTS = 3  # A client that kills every worker that it reaches must not run for ever.
_PATIENCE = 600  # Seconds to wait for a worker while there is none.


class _Actor:
    def __init__(self) -> None:
        os.environ.update(quiet.ENVIRONMENT | worker_environment())

    def call(self, function: Callable[..., Any], *arguments: Any) -> tuple[Any, Exception | None]:
        return caught(function, *arguments)


class _Job(NamedTuple):
    number: int
    call: tuple[Any, ...]
    attempt: int = 1


class RayRunner:
    """Runs calls on Ray actors. A lost actor's call is retried, and the actor is replaced."""

    def __init__(self, address: str | None, most_workers: int) -> None:
        # Ray opens its own folder to everyone, and spills images into it when memory runs short.
        # Its sockets lie there too, so the path has to be short.
        self._scratch = tempfile.TemporaryDirectory(
            dir=os.environ.get("RAY_TMPDIR", "/tmp"), ignore_cleanup_errors=True
        )
        self._ray = _connect(address, os.path.join(self._scratch.name, "ray"))
        resources = self._ray.cluster_resources()
        gpus, cores = int(resources.get("GPU", 0)), int(resources.get("CPU", 0))
        self._size = min(most_workers, gpus or cores)
        if not self._size:
            self.close()
            raise InputError("The Ray cluster has no cores to run workers on.")
        actor = self._ray.remote(num_cpus=1, num_gpus=min(gpus, 1))(_Actor)
        self._new_actor = lambda: actor.options(scheduling_strategy="SPREAD").remote()
        self._spare_starts = _ATTEMPTS * self._size
        self._setup: tuple[Any, ...] = ()
        self._idle: list[Any] = []
        self._queue: collections.deque[_Job] = collections.deque()
        self._pending: dict[Any, tuple[Any, _Job | None]] = {}  # No job: the actor is joining.

    def install(self, make_worker: Callable[..., Any], *arguments: Any) -> None:
        for actor in *self._idle, *(actor for actor, _ in self._pending.values()):
            self._ray.kill(actor)
        self._idle, self._pending = [], {}
        self._queue.clear()
        # Ray copies an object to a node once, and the actors there share its memory.
        shared = (self._ray.put(a.map() if isinstance(a, ImageFile) else a) for a in arguments)
        self._setup = (install_resident, make_worker, *shared)
        for _ in range(self._size):
            self._recruit()
        while not self._idle:
            self._next_event()
        # A cluster that is shared or still growing may never have room for all of them.
        self._ray.wait(list(self._pending), num_returns=len(self._pending) or 1, timeout=30)

    def map(
        self, method: Callable[..., Value], calls: Iterable[tuple[Any, ...]]
    ) -> Iterator[Value]:
        return in_order(self, ((call_resident, method, *call) for call in calls))

    def close(self) -> None:
        self._ray.shutdown()
        self._scratch.cleanup()

    def __len__(self) -> int:
        return self._size

    def has_room(self) -> bool:
        return not self._queue

    def start(self, number: int, call: tuple[Any, ...]) -> None:
        self._queue.append(_Job(number, call))
        self._dispatch()

    def finish(self) -> tuple[int, Any]:
        while (finished := self._next_event()) is None:
            pass
        return finished

    def _recruit(self) -> None:
        actor = self._new_actor()
        self._pending[actor.call.remote(*self._setup)] = actor, None

    def _dispatch(self) -> None:
        while self._idle and self._queue:
            actor, job = self._idle.pop(), self._queue.popleft()
            self._pending[actor.call.remote(*job.call)] = actor, job

    def _next_event(self) -> tuple[int, Any] | None:
        is_working = any(job for _, job in self._pending.values())
        ready, _ = self._ray.wait(list(self._pending), timeout=None if is_working else _PATIENCE)
        if not ready:
            raise RunError(f"Ray has had no room for a worker for {_PATIENCE} seconds.")
        actor, job = self._pending.pop(ready[0])
        try:
            value, error = self._ray.get(ready[0])
        except self._ray.exceptions.RayError as loss:
            self._replace(actor, job, str(loss).strip().splitlines()[-1])
            return None
        if error:
            raise error
        self._idle.append(actor)
        self._dispatch()
        return job and (job.number, value)

    def _replace(self, actor: Any, job: _Job | None, cause: str) -> None:
        self._ray.kill(actor)
        # The whole node may be gone, so idle actors are pinged before they get more work.
        while self._idle:
            other = self._idle.pop()
            self._pending[other.call.remote(int)] = other, None
        if job:
            if job.attempt == _ATTEMPTS:
                raise RunError(f"{_ATTEMPTS} Ray workers died on the same task: {cause}")
            self._queue.appendleft(job._replace(attempt=job.attempt + 1))
        else:
            self._spare_starts -= 1
        _log.warning(
            "A Ray worker was lost%s: %s", ", and its work is run again" * bool(job), cause
        )
        if job or self._spare_starts > 0:
            self._recruit()
        elif not self._pending:
            raise RunError(f"No Ray worker can start. Is lct-tf on every node? {cause}")


def _connect(address: str | None, folder: str) -> Any:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is None:  # Keeps Ray on loopback, and from probing for this machine's address.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray

    if ray.is_initialized():
        raise InputError("This process is connected to Ray already; call ray.shutdown() first.")
    local: dict[str, Any] = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
    local["_temp_dir"] = folder
    try:
        ray.init(
            address or "local",
            log_to_driver=False,
            logging_level=logging.ERROR,
            **({} if address else local),
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot use Ray at {address or 'this machine'}: {error}") from error
    return ray
