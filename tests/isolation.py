"""Runs a module of the tests with loopback as its only network, and ends all that it starts."""

import contextlib
import ctypes
import fcntl
import os
import runpy
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest

_CLONE_NEWNET = 0x40000000
_UNSHARE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
if os.geteuid():
    _UNSHARE.append("--map-root-user")


def run_isolated(module, *arguments, timeout=400):
    if not shutil.which("unshare") or subprocess.run([*_UNSHARE, "true"]).returncode:
        pytest.skip("This opens ports, and no network namespace can be made here to hold them.")
    done = subprocess.run(
        [*_UNSHARE, sys.executable, "-m", __name__, module, *map(str, arguments)],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done


@contextlib.contextmanager
def own_network():
    """Leaves this thread and all that it starts only loopback. Yields whether it could."""
    if sys.platform != "linux":
        yield False
        return
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as usual:
        if libc.unshare(_CLONE_NEWNET):
            yield False
            return
        try:
            bring_loopback_up()
            yield True
        finally:
            assert libc.setns(usual.fileno(), _CLONE_NEWNET) == 0


def bring_loopback_up():
    set_flags, up_loopback_running = 0x8914, 0x49
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up_loopback_running))


if __name__ == "__main__":
    bring_loopback_up()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
