"""Records a release, for the tests beside this file to hold all later code to.

To add a release, list its runs in runs.py, check its commit out in a folder of its own, and run
from this repository's root:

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

from tests.mobilenet import mobilenet_file
from tests.release import outputs, surface
from tests.release.commands import flags, lct, lct_json
from tests.release.phones import run_on_phones
from tests.release.recordings import PLACEHOLDER, RECORDED, Recording, read_json, replace_in_texts
from tests.release.runs import BACKBONE, RUNS, WITH_BATCH_NORM
from tests.release.sites import SITES, run_at_sites, site_folder
from tests.release.weights import sampled_model


def record_finished(runs, recording, target):
    run = recording.run("finished")
    lct_json("federate", *flags(_placed(runs.finished, recording)), "--workers=1", f"--out={run}")
    _keep(run, target)
    _expect(recording, target, "finished", {}, run)


def record_backbone(_, recording, target):
    (path := recording.folder / Path(BACKBONE).name).write_bytes(mobilenet_file())
    shutil.copy(path, target)


def record_partition(_, recording, target):
    path, data = recording.folder / "partition.json", f"--dataset={recording.finished_data}"
    lct_json("data", data, "--clients=3", "--beta=2", "--seed=5", f"--save_partition={path}")
    shutil.copy(path, target)
    _expect(recording, target, "partition", lct_json("data", data, f"--partition_file={path}"))


def record_run(name, runs, recording, target):
    plan, run = runs.simulated[name], recording.run(name)
    options = _placed(plan.options, recording)
    command = "federate", *flags(options), "--workers=1", f"--out={run}"
    stopped = lct(*command, stop_after=plan.stop_after)
    assert stopped.status == 130, stopped.stderr
    facts = _keep_stopped(plan, run, options, target) | {"result": lct_json(*command)}
    _expect(recording, target, f"resume-{name}", facts | _outcome(run), run)


def record_keras3(runs, recording, target):
    """Resumes the runs that hold Keras's own BatchNorm, whose variance differs from Keras 2's."""
    for name, plan in runs.simulated.items():
        if plan.options.get("model") == WITH_BATCH_NORM:
            run = recording.run(name)
            options = _placed(plan.options, recording) | {"engine": "direct"}
            lct_json("federate", *flags(options), "--workers=1", f"--out={run}")
            _expect(recording, target, f"resume-{name}.keras3", {}, run)


def record_sites(runs, recording, target):
    for name, plan in runs.at_sites.items():
        run, options = recording.run(name), _placed(plan.options, recording)
        run_at_sites(run, options, plan.stop_after)
        _lengthen_certificates(keys := recording.run(f"{name}-keys"))
        others = keys, *(site_folder(run, site) for site in SITES)
        facts = _keep_stopped(plan, run, options, target, *others)
        facts["printed"] = run_at_sites(run, options)
        facts["folders"] = {each.name: outputs.folder_keys(each) for each in (run, *others)}
        _expect(recording, target, name, facts | _outcome(run), run)


def record_phones(runs, recording, target):
    for name, plan in runs.on_phones.items():
        run, options = recording.run(name), _placed(plan.options, recording)
        tokens = run_on_phones(run, options, stop_after=plan.stop_after)["tokens"]
        facts = _keep_stopped(plan, run, options, target, recording.run(f"{name}-keys"))
        facts |= run_on_phones(run, options, tokens)
        _expect(recording, target, name, facts | _outcome(run), run)


def record_surface(runs, recording, target):
    printed = {}
    for command in runs.commands.split():
        (scratch := recording.folder / f"for-{command}").mkdir()
        printed[command] = lct_json(*outputs.arguments(command, recording, scratch))
    _expect(recording, target, "printed", printed)
    _expect(recording, target, "api", surface.public_api())
    _expect(recording, target, "tff_process", surface.tff_process())


def record_flags(_, recording, target):
    """This alone reads the release's internals, so a later release may need it rewritten."""
    from lct_experiments.lct import COMMANDS

    from lct_tf.models.registry import MODELS
    from lct_tf.recipes import DECIDED
    from lct_tf.settings.algorithms import ALGORITHMS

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


def _keep_stopped(plan, run, options, target, *other_folders):
    if plan.loses_round:
        max(run.glob("checkpoints/round-*")).unlink()
    for folder in run, *other_folders:
        _keep(folder, target)
    return {"options": options, "rounds_done": plan.stop_after - plan.loses_round}


def _outcome(run):
    facts = {"folder": outputs.folder_keys(run)}
    facts["test_images"] = read_json(run / "scores.json")["examples"]
    ledger = run / "privacy.json"
    return facts | ({"privacy": read_json(ledger)} if ledger.exists() else {})


def _keep(run, target):
    shutil.rmtree(kept := target / "runs" / run.name, ignore_errors=True)
    shutil.copytree(run, kept)
    replace_in_texts(kept, str(run.parents[1]), PLACEHOLDER)


def _expect(recording, target, name, facts, run=None):
    (folder := target / "expected").mkdir(parents=True, exist_ok=True)
    if facts:
        text = json.dumps(facts, indent=1).replace(str(recording.folder), PLACEHOLDER)
        (folder / f"{name}.json").write_text(text + "\n")
    if run:
        np.savez_compressed(folder / f"{name}.npz", **sampled_model(run))
    print(f"Recorded {name}.", flush=True)


def record(commit, names):
    runs = RUNS[commit]
    parts = {
        "finished": record_finished,
        "backbone": record_backbone,
        "partition": record_partition,
        **{name: functools.partial(record_run, name) for name in runs.simulated},
        "phones": record_phones,
        "surface": record_surface,
        "flags": record_flags,
        "sites": record_sites,
        "keras3": record_keras3,
    }
    (target := RECORDED / commit).mkdir(parents=True, exist_ok=True)
    recording = Recording.of(commit, Path.cwd() / "work")
    for name in names or [name for name in parts if name not in ("sites", "keras3")]:
        parts[name](runs, recording, target)


def start_again_with(checkout):
    """Runs this script in a folder where the packages are the checkout's, and the tests ours."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        (folder / "lct_tf").symlink_to(checkout / "lct_tf")
        (folder / "tff_pipelines").symlink_to(checkout / "tff_pipelines")
        (folder / "lct_experiments").symlink_to(checkout / "experiments")
        (folder / "benchmarks").symlink_to(checkout / "benchmarks")
        (folder / "tests").symlink_to(RECORDED.parents[1].resolve())
        own = {"IN_CHECKOUT": "1", "PYTHONPATH": str(folder), "LCT_CACHE": f"{folder}/work/cache"}
        command = [sys.executable, "-m", "tests.release.record", *sys.argv[1:]]
        return subprocess.run(command, cwd=folder, env=os.environ | own).returncode


if __name__ == "__main__":
    commit, checkout, *parts = sys.argv[1:]
    if "IN_CHECKOUT" not in os.environ:
        sys.exit(start_again_with(Path(checkout).resolve()))
    record(commit, parts)
