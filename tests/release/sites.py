"""A coordinator and its two sites, in a network namespace that has only loopback."""

import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

from tests.release.commands import flags, lct

SITES = "north", "south"

# Whatever is still running in the namespace ends with its first process.
_UNSHARE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
_UNSHARE += ["--map-root-user"] * bool(os.geteuid())


def can_isolate():
    return bool(shutil.which("unshare")) and not subprocess.run([*_UNSHARE, "true"]).returncode


def run_at_sites(folder, options, stop_after=0):
    """Gives what `lct serve` and each `lct join` print with `--json`, unless the run is stopped."""
    done = subprocess.run(
        [*_UNSHARE, sys.executable, "-m", __name__, folder, str(stop_after), *flags(options)],
        cwd=Path(__file__).parents[2],
        env={name: v for name, v in os.environ.items() if not name.lower().endswith("_proxy")},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _bring_loopback_up():
    set_flags, up_loopback_running = 0x8914, 0x49
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up_loopback_running))


def _join(folder, site):
    invitation = folder / "runs" / "sites-keys" / f"{site}.invitation"
    options = {"dataset": folder / "data" / site, "out": folder / "runs" / f"site-{site}"}
    options |= {"code": folder / "own_code.py", "workers": 1, "patience": 300}
    # A new run has yet to write the invitation.
    wait = 'until [ -e "$2" ]; do sleep 0.2; done; exec "$0" "$@"'
    command = [Path(sys.executable).with_name("lct"), "join", invitation, *flags(options), "--json"]
    return subprocess.Popen(["sh", "-c", wait, *command], stdout=subprocess.PIPE)


def _main(folder, stop_after, serve_flags):
    _bring_loopback_up()
    sites = {site: _join(folder, site) for site in SITES}
    out = folder / "runs" / "sites"
    served = lct("serve", *serve_flags, f"--out={out}", "--json", stop_after=stop_after)
    assert served.status == (130 if stop_after else 0), served.stderr
    if stop_after:
        return {}
    joined = {site: json.loads(process.communicate()[0]) for site, process in sites.items()}
    assert [process.returncode for process in sites.values()] == [0, 0]
    return {"serve": json.loads(served.stdout)} | joined


if __name__ == "__main__":
    print(json.dumps(_main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])))
