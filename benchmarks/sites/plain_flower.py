"""Flower's deployment with its defaults: a SuperLink and a SuperNode a site, on loopback.

The ports are fixed and there is no TLS, so the caller must be in a network namespace of its own.
"""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import psutil

HOST, PORT = "127.0.0.1", 8000
PATIENCE_SECONDS = 300  # For start-up, and again for each round.
CONNECTION = f"""\
[superlink.loopback]
address = "{HOST}:{PORT}"
insecure = true
"""
PROJECT = """\
[project]
name = "plain-flower"
version = "1.0.0"

[tool.flwr.app]
publisher = "benchmarks"
components = {{ serverapp = "flower_app:server_app", clientapp = "flower_app:client_app" }}
config = {{ sites = {sites}, rounds = {rounds}, result = {result} }}
"""


def overhead_seconds(sites: int, rounds: int, folder: Path) -> list[float]:
    """Each round's wall time less its longest training call. Logs are left in `folder`."""
    folder, programs = folder.resolve(), Path(sys.executable).parent
    result = folder / "overheads.json"
    _write_app(folder / "app", sites, rounds, result)
    result.unlink(missing_ok=True)
    (folder / "run").mkdir(exist_ok=True)
    (folder / "run" / "config.toml").write_text(CONNECTION)
    deadline = time.monotonic() + PATIENCE_SECONDS * (rounds + 1)
    started: list[psutil.Popen] = []

    def start(name: str, program: str, *arguments: str) -> psutil.Popen:
        environment = os.environ | {
            "PATH": os.pathsep.join([str(programs), *os.get_exec_path()]),  # For Flower's children.
            "FLWR_HOME": str(folder / name),
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
        }
        with (folder / f"{name}.log").open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            command = [programs / program, *arguments]
            started.append(psutil.Popen(command, cwd=folder, env=environment, **streams))
        return started[-1]

    def wait_until(done: Callable[[], bool], needed: list[psutil.Popen]) -> None:
        while not done():
            if time.monotonic() > deadline or any(each.poll() is not None for each in needed):
                raise RuntimeError(f"Flower stopped or stalled; see the logs in {folder}.")
            time.sleep(0.2)

    try:
        local = "--insecure", f"--host={HOST}"
        no_installs = "--disable-runtime-dependency-installation"  # A SuperNode's default.
        start("link", "flower-superlink", *local, f"--port={PORT}", no_installs)
        wait_until(_link_listens, started)
        for site in range(1, sites + 1):
            addresses = f"--port={PORT + site}", f"--superlink={HOST}:{PORT}"
            start(f"node-{site}", "flower-supernode", *local, *addresses)
        run = start("run", "flwr", "run", "app", "loopback", "--stream")
        wait_until(lambda: run.poll() is not None, started[:-1])
    finally:
        for process in started:
            if process.poll() is None:
                _kill_tree(process)
    if not result.exists():
        raise RuntimeError(f"Not every site trained in every round; see the logs in {folder}.")
    return json.loads(result.read_text())


def _write_app(app: Path, sites: int, rounds: int, result: Path) -> None:
    app.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).with_name("flower_app.py"), app)
    quoted = json.dumps(str(result), ensure_ascii=False)
    (app / "pyproject.toml").write_text(PROJECT.format(sites=sites, rounds=rounds, result=quoted))


def _link_listens() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, PORT)) == 0


def _kill_tree(process: psutil.Process) -> None:
    """Not by process group, since the SuperLink starts its executor in a new session."""
    with contextlib.suppress(psutil.NoSuchProcess):
        process.suspend()  # So that it starts no more children.
        for child in process.children():
            _kill_tree(child)
        process.kill()
        if isinstance(process, psutil.Popen):
            process.wait()
