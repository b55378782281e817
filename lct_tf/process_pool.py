"""Runs functions in child processes that never outlive their parent.

They talk over a socket pair, so no port is opened. Unlike `multiprocessing`, they do not import
the user's main script again, and so need no `if __name__ == "__main__"` in it.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterable, Mapping
from multiprocessing.connection import Connection, wait
from typing import Any

from lct_tf import quiet
from lct_tf.errors import LctError, RunError

_BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _serve; _serve()"


class Child:
    def __init__(self, role: str, environment: Mapping[str, str]) -> None:
        self._role = role
        try:
            self._output = tempfile.TemporaryFile()  # noqa: SIM115 - closed in `close`
            ours, theirs = socket.socketpair()
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _BOOTSTRAP, str(theirs.fileno()), *sys.path],
                    env={**os.environ, **quiet.ENVIRONMENT, **environment},
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.PIPE,
                    stdout=self._output,
                    stderr=self._output,
                )
        except OSError as error:
            raise RunError(f"{role} cannot start: {error.strerror}.") from error
        self._connection = Connection(ours.detach())

    def fileno(self) -> int:
        return self._connection.fileno()

    def start(self, function: Callable[..., Any], *arguments: Any) -> None:
        try:
            self._connection.send((function, arguments))
        except OSError:
            raise self._death() from None

    def result(self) -> Any:
        try:
            value, error = self._connection.recv()
        except (EOFError, OSError):
            raise self._death() from None
        if error:
            raise error
        return value

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._connection.close()
        self._output.close()

    def _death(self) -> RunError:
        status = self._process.wait()
        if status == -signal.SIGKILL:
            cause = "it was killed, perhaps for lack of memory"
        else:
            self._output.seek(0)
            last_lines = self._output.read().decode(errors="replace").strip().splitlines()[-1:]
            cause = "; ".join([f"it ended with status {status}", *last_lines])
        return RunError(f"{self._role} died (process {self._process.pid}): {cause}.")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Children:
    """Holds a pool of child processes, for `in_order` to run calls on."""

    def __init__(self, role: str, environments: Iterable[Mapping[str, str]]) -> None:
        self._idle: list[Child] = []
        self._running: dict[Any, int] = {}
        try:
            for number, environment in enumerate(environments, start=1):
                self._idle.append(Child(f"{role} {number}", environment))
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return len(self._idle) + len(self._running)

    def has_room(self) -> bool:
        return bool(self._idle)

    def start(self, number: int, call: tuple[Any, ...]) -> None:
        self._idle[-1].start(*call)
        self._running[self._idle.pop()] = number

    def finish(self) -> tuple[int, Any]:
        child: Any = wait(list(self._running))[0]
        self._idle.append(child)
        return self._running.pop(child), child.result()

    def settle(self) -> None:
        """Waits for the running calls, and discards their results."""
        while self._running:
            with contextlib.suppress(LctError, RuntimeError):
                self.finish()

    def close(self) -> None:
        for child in *self._idle, *self._running:
            child.close()


def caught(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Exception | None]:
    """Calls the function, and returns its result or an error that can be pickled."""
    try:
        return function(*arguments), None
    except LctError as error:
        return None, error
    except OSError as error:
        return None, RunError(f"A worker failed: {error}.")
    except Exception as error:
        if isinstance(error, MemoryError) or type(error).__name__ == "ResourceExhaustedError":
            advice = "Try a smaller --batch_size, --image_size or --workers."
            return None, RunError(f"Out of memory. {advice}")
        return None, RuntimeError(f"A worker failed:\n{traceback.format_exc()}")


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    connection = Connection(int(sys.argv[1]))
    while True:
        function, arguments = connection.recv()
        connection.send(caught(function, *arguments))


def _exit_with_parent() -> None:
    os.read(0, 1)  # Nothing is ever written: this returns when the parent is gone, however it went.
    os._exit(1)
