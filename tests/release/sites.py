"""A coordinator and its two sites, in a network namespace that has only loopback."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.isolation import bring_loopback_up
from tests.release.commands import flags, lct

SITES = "north", "south"

# Whatever is still running in the namespace ends with its first process.
_UNSHARE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
_UNSHARE += ["--map-root-user"] * bool(os.geteuid())


def can_isolate():
    return bool(shutil.which("unshare")) and not subprocess.run([*_UNSHARE, "true"]).returncode


def site_folder(run, site):
    """Returns `site-north` for the run `sites`, and `private-site-north` for `private-sites`."""
    return run.with_name(f"{run.name.removesuffix('s')}-{site}")


def run_at_sites(run, options, stop_after=0):
    """Gives what `lct serve` and each `lct join` print with `--json`, unless the run is stopped."""
    done = subprocess.run(
        [*_UNSHARE, sys.executable, "-m", __name__, run, str(stop_after), *flags(options)],
        cwd=Path(__file__).parents[2],
        env={name: v for name, v in os.environ.items() if not name.lower().endswith("_proxy")},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _join(run, site, has_scans):
    folder, invitation = run.parents[1], f"{run}-keys/{site}.invitation"
    dataset = folder / "data" / (f"scans-{site}" if has_scans else site)
    options = {"dataset": dataset, "out": site_folder(run, site)}
    options |= {"code": folder / "own_code.py", "workers": 1, "patience": 300}
    # A new run has yet to write the invitation.
    wait = 'until [ -e "$2" ]; do sleep 0.2; done; exec "$0" "$@"'
    command = [Path(sys.executable).with_name("lct"), "join", invitation, *flags(options), "--json"]
    return subprocess.Popen(["sh", "-c", wait, *command], stdout=subprocess.PIPE)


def _main(run, stop_after, serve_flags):
    bring_loopback_up()
    sites = {site: _join(run, site, "--classes=eight,three" in serve_flags) for site in SITES}
    served = lct("serve", *serve_flags, f"--out={run}", "--json", stop_after=stop_after)
    assert served.status == (130 if stop_after else 0), served.stderr
    if stop_after:
        return {}
    joined = {site: json.loads(process.communicate()[0]) for site, process in sites.items()}
    assert [process.returncode for process in sites.values()] == [0, 0]
    return {"serve": json.loads(served.stdout)} | joined


if __name__ == "__main__":
    print(json.dumps(_main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])))
