"""A coordinator and its sites as real processes on this machine."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path


def run_at_sites(
    folder: Path, data: Sequence[Path], serving: Sequence[str], joining: Sequence[str] = ()
) -> None:
    """Leaves the run in `folder/run`, and each site's folder beside it."""
    names, lct = [f"site{n}" for n in range(len(data))], Path(sys.executable).with_name("lct")
    folder.mkdir(exist_ok=True)
    with contextlib.ExitStack() as stack:

        def start(*arguments: str) -> subprocess.Popen[bytes]:
            log = stack.enter_context((folder / "log").open("a"))
            process = subprocess.Popen([lct, *arguments], cwd=folder, stdout=log, stderr=log)
            stack.callback(process.kill)
            return process

        hub = start("serve", f"--sites={','.join(names)}", "--out=run", *serving)
        while not (folder / "run" / "sites.json").exists() and hub.poll() is None:
            time.sleep(0.1)
        for name, path in zip(names, data, strict=True):
            own = f"run-keys/{name}.invitation", f"--dataset={path}", f"--out={name}"
            start("join", *own, "--workers=1", *joining)
        if hub.wait():
            raise RuntimeError((folder / "log").read_text())
