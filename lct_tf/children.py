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
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import Any

from lct_tf import quiet
from lct_tf.errors import LctError, RunError

_BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _serve; _serve()"


class Child:
    def __init__(self, role: str, environment: Mapping[str, str]) -> None:
        self._role = role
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


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    connection = Connection(int(sys.argv[1]))
    quiet.import_tensorflow()  # Every child needs it, and the parent has other things to do now.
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
    return RuntimeError(f"A child process failed:\n{traceback.format_exc()}")


def _exit_with_parent() -> None:
    os.read(0, 1)  # Nothing is ever written: this returns when the parent is gone, however it went.
    os._exit(1)
