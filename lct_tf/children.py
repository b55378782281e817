"""Child processes that call functions for their parent and never outlive it.

They talk over a socket pair, so no port is opened. Unlike `multiprocessing`, they do not import
the user's main script again, and so need no `if __name__ == "__main__"` in it.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from lct_tf import quiet
from lct_tf.errors import LctError, RunError

Value = TypeVar("Value")

# How many finished results may wait for an earlier one, for each child. This bounds memory.
_LOOKAHEAD = 8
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


def map_in_order(
    children: Sequence[Child], function: Callable[..., Value], calls: Iterable[tuple[Any, ...]]
) -> Iterator[Value]:
    """Gives each call to the next idle child, and yields the results in the order of the calls."""
    waiting = enumerate(calls)
    idle = list(children)
    running: dict[Any, int] = {}
    finished: dict[int, Value] = {}
    due = 0
    while True:
        while idle and len(finished) < _LOOKAHEAD * len(children):
            if (call := next(waiting, None)) is None:
                break
            child = idle.pop()
            child.start(function, *call[1])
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


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    connection = Connection(int(sys.argv[1]))
    reply: tuple[Any, Exception | None]
    while True:
        function, arguments = connection.recv()
        try:
            reply = function(*arguments), None
        except LctError as error:
            reply = None, error
        except Exception as error:
            reply = None, _portable(error)
        connection.send(reply)


def _portable(error: Exception) -> Exception:
    if isinstance(error, MemoryError) or type(error).__name__ == "ResourceExhaustedError":
        return RunError("Out of memory. Try a smaller --batch_size, --image_size or --workers.")
    if isinstance(error, OSError):
        return RunError(f"A worker failed: {error}.")
    return RuntimeError(f"A child process failed:\n{traceback.format_exc()}")


def _exit_with_parent() -> None:
    os.read(0, 1)  # Nothing is ever written: this returns when the parent is gone, however it went.
    os._exit(1)
