"""Records a release, for the tests beside this file to hold all later code to.

To add a release, check its commit out in a folder of its own, and run from this repository's root:

    .venv/bin/python -m tests.release.record COMMIT CHECKOUT
    .venv-current/bin/python -m tests.release.record COMMIT CHECKOUT sites keras3

The first needs the TFF stack, and the second Flower and network namespaces. To record only some
parts that are still missing, name them as the second does. The tests find the new folder under
recorded/ by themselves. Never record a release again to make a test pass.
"""

import datetime
import functools
import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.release import outputs, surface
from tests.release.commands import flags, lct, lct_json
from tests.release.recordings import PLACEHOLDER, RECORDED, Recording, read_json, replace_in_json
from tests.release.sites import run_at_sites
from tests.release.weights import sampled_model

_CODE, _DATA = f"{PLACEHOLDER}/own_code.py", f"{PLACEHOLDER}/data"
_SHORT = {"rounds": 4, "local_epochs": 1, "learning_rate": 0.05, "batch_size": 16}
_TINY = _SHORT | {"model": f"{_CODE}:convolutional", "dataset": f"{_DATA}/digits.npz", "clients": 3}
_FINISHED = _TINY | {"dataset": f"{_DATA}/folders", "engine": "direct"}

# For each run: the round after which it is stopped, and its options.
_RUNS = {
    # The first release's int8 form of so brief a run is poor, and would stop it before its result.
    "default": (
        1,
        {
            "clients": 3,
            "rounds": 3,
            "local_epochs": 0.2,
            "learning_rate": 0.02,
            "max_int8_drop": 1,
            "engine": "tff",
        },
    ),
    "scaffold": (
        2,
        _TINY
        | {
            "algorithm": "scaffold",
            "clients": 4,
            "clients_per_round": 3,
            "keep": "best",
            "engine": "tff",
        },
    ),
    "cwt": (
        2,
        _SHORT
        | {
            "algorithm": "cwt",
            "model": _TINY["model"],
            "dataset": f"{_DATA}/flat",
            "labels": f"{_DATA}/labels.csv",
            "engine": "direct",
        },
    ),
    "fedrev": (
        2,
        _TINY
        | {
            "algorithm": "fedrev",
            "model": f"{PLACEHOLDER}/own_transformer.py:build",
            "rounds": 3,
            "local_epochs": 3,
            "prune_every": 1,
            "prune_sigmas": 0.5,
            "engine": "tff",
        },
    ),
    "top_up": (2, _TINY | {"top_up": 80, "top_up_below": 0.9, "vae_rounds": 1, "engine": "direct"}),
    "distill": (2, _FINISHED | {"algorithm": "distill", "teacher": f"{PLACEHOLDER}/runs/finished"}),
    # With every client in every round and next to no noise, even a private run repeats.
    "private": (
        2,
        _TINY
        | {
            "model": f"{_CODE}:sequential",
            "noise_multiplier": 1e-5,
            "clipping_norm": 0.3,
            "engine": "tff",
        },
    ),
    "own_code": (
        2,
        _TINY
        | {"model": f"{_CODE}:sequential", "algorithm": f"{_CODE}:algorithm", "engine": "direct"},
    ),
}
_AT_SITES = _SHORT | {
    "sites": "north,south",
    "classes": "zero,one,two",
    "patience": 300,
    "model": _TINY["model"],
    "algorithm": "scaffold",
}
_COMMANDS = "federate train compare reproduce export evaluate predict report data models"


def record_finished(recording, target):
    run = recording.run("finished")
    lct_json("federate", *flags(_placed(_FINISHED, recording)), "--workers=1", f"--out={run}")
    _keep(run, target)
    _expect(recording, target, "finished", {}, run)


def record_run(name, recording, target):
    stop_after, options = _RUNS[name]
    run, options = recording.run(name), _placed(options, recording)
    command = "federate", *flags(options), "--workers=1", f"--out={run}"
    stopped = lct(*command, stop_after=stop_after)
    assert stopped.status == 130, stopped.stderr
    if name == "private":  # As if it was killed in that round, whose privacy is then spent.
        stop_after -= 1
        max(run.glob("checkpoints/round-*")).unlink()
    _keep(run, target)
    facts = {"options": options, "rounds_done": stop_after, "result": lct_json(*command)}
    if name == "private":
        facts["privacy"] = read_json(run / "privacy.json")
    _expect(recording, target, f"resume-{name}", facts | {"folder": outputs.folder_keys(run)}, run)


def record_keras3(recording, target):
    """Resumes the runs that hold Keras's own BatchNorm, whose variance differs from Keras 2's."""
    for name, (_, options) in _RUNS.items():
        if options.get("model") == _TINY["model"]:
            run, options = recording.run(name), _placed(options, recording) | {"engine": "direct"}
            lct_json("federate", *flags(options), "--workers=1", f"--out={run}")
            _expect(recording, target, f"resume-{name}.keras3", {}, run)


def record_sites(recording, target):
    options = _placed(_AT_SITES, recording)
    run_at_sites(recording.folder, options, stop_after=2)
    _lengthen_certificates(recording.run("sites-keys"))
    folders = list(recording.folder.glob("runs/site*"))
    for run in folders:
        _keep(run, target)
    printed = run_at_sites(recording.folder, options)
    facts = {"options": options, "rounds_done": 2, "printed": printed}
    facts["folders"] = {run.name: outputs.folder_keys(run) for run in folders}
    _expect(recording, target, "sites", facts, recording.run("sites"))


def record_surface(recording, target):
    printed = {}
    for command in _COMMANDS.split():
        (scratch := recording.folder / f"for-{command}").mkdir()
        printed[command] = lct_json(*outputs.arguments(command, recording, scratch))
    _expect(recording, target, "printed", printed)
    _expect(recording, target, "api", surface.public_api())
    _expect(recording, target, "tff_process", surface.tff_process())


def record_flags(recording, target):
    """This alone reads the release's internals, so a later release may need it rewritten."""
    from lct_experiments.lct import COMMANDS

    from lct_tf.models.registry import MODELS
    from lct_tf.recipes import DECIDED
    from lct_tf.settings.learning import ALGORITHMS

    names = {"model": list(MODELS), "algorithm": ALGORITHMS}

    def described(option):
        found = {"type": option.kind.__name__}
        found["default"] = None if option.name in DECIDED else option.default
        found["choices"] = option.rule.choices or names.get(option.name)
        found |= {"at_least": option.rule.at_least, "at_most": option.rule.at_most}
        return {key: value for key, value in found.items() if value is not None}

    commands = (importlib.import_module(f"lct_experiments.{name}").COMMAND for name in COMMANDS)
    declared = {each.name: {o.name: described(o) for o in each.options} for each in commands}
    _expect(recording, target, "flags", declared)


def _lengthen_certificates(keys):
    """Signs the same certificates again for 2020 to 2120, so that no clock fails the tests."""
    from cryptography import x509
    from cryptography.hazmat.primitives import serialization

    signer = serialization.load_pem_private_key((keys / "authority.pem").read_bytes(), None)
    for path in keys.glob("*.pem"):
        old = x509.load_pem_x509_certificate(path.read_bytes())
        dates = datetime.datetime(2020, 1, 1), datetime.datetime(2120, 1, 1)
        new = x509.CertificateBuilder(
            old.issuer, old.subject, old.public_key(), old.serial_number, *dates, [*old.extensions]
        ).sign(signer, old.signature_hash_algorithm)
        before, after = (c.public_bytes(serialization.Encoding.PEM).decode() for c in (old, new))
        path.write_text(path.read_text().replace(before, after))
        for invitation in keys.glob("*.invitation"):
            text = invitation.read_text()
            invitation.write_text(text.replace(json.dumps(before), json.dumps(after)))


def _placed(options, recording):
    return json.loads(json.dumps(options).replace(PLACEHOLDER, str(recording.folder)))


def _keep(run, target):
    shutil.rmtree(kept := target / "runs" / run.name, ignore_errors=True)
    shutil.copytree(run, kept)
    replace_in_json(kept, str(run.parents[1]), PLACEHOLDER)


def _expect(recording, target, name, facts, run=None):
    (folder := target / "expected").mkdir(parents=True, exist_ok=True)
    if facts:
        text = json.dumps(facts, indent=1).replace(str(recording.folder), PLACEHOLDER)
        (folder / f"{name}.json").write_text(text + "\n")
    if run:
        np.savez_compressed(folder / f"{name}.npz", **sampled_model(run))
    print(f"Recorded {name}.", flush=True)


_PARTS = {
    "finished": record_finished,
    **{name: functools.partial(record_run, name) for name in _RUNS},
    "surface": record_surface,
    "flags": record_flags,
    "sites": record_sites,
    "keras3": record_keras3,
}


def record(commit, parts):
    (target := RECORDED / commit).mkdir(parents=True, exist_ok=True)
    recording = Recording.of(commit, Path.cwd() / "work")
    for part in parts or [name for name in _PARTS if name not in ("sites", "keras3")]:
        _PARTS[part](recording, target)


def start_again_with(checkout):
    """Runs this script in a folder where the packages are the checkout's, and the tests ours."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        (folder / "lct_tf").symlink_to(checkout / "lct_tf")
        (folder / "tff_pipelines").symlink_to(checkout / "tff_pipelines")
        (folder / "lct_experiments").symlink_to(checkout / "experiments")
        (folder / "tests").symlink_to(RECORDED.parents[1].resolve())
        own = {"IN_CHECKOUT": "1", "PYTHONPATH": str(folder), "LCT_CACHE": str(folder / "cache")}
        command = [sys.executable, "-m", "tests.release.record", *sys.argv[1:]]
        return subprocess.run(command, cwd=folder, env=os.environ | own).returncode


if __name__ == "__main__":
    commit, checkout, *parts = sys.argv[1:]
    if "IN_CHECKOUT" not in os.environ:
        sys.exit(start_again_with(Path(checkout).resolve()))
    record(commit, parts)
