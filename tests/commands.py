"""Running the installed `lct` as a user would."""

import json
import subprocess
import sys
from pathlib import Path

LCT = str(Path(sys.executable).with_name("lct"))

# One configuration for most tests, so that its plan is compiled once.
SHORT_OPTIONS = {
    "schedule": "constant",
    "warmup_rounds": 1,
    "dropout": 0.1,
    "shift": 0.13,
    "clients": 4,
    "clients_per_round": 3,
    "local_fraction": 0.5,
    "beta": 1,
}
SHORT_RUN = tuple(f"--{name}={value}" for name, value in SHORT_OPTIONS.items())


def lct(*arguments, status=0, program=LCT, **keywords):
    done = subprocess.run(
        [program, *map(str, arguments)], capture_output=True, text=True, timeout=400, **keywords
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def lct_json(*arguments, **keywords):
    return json.loads(lct(*arguments, "--json", **keywords).stdout)
