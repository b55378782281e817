"""Real `lct serve` and `lct join` processes, each in a network namespace."""

import json
import shutil

import numpy as np
import pytest
from filelock import FileLock
from PIL import Image

import lct_tf
from lct_tf.api.training import trained_run
from lct_tf.runs.folder import RunFolder
from tests.sites.clinics import CLASSES, NAMES
from tests.sites.hosts import HUB, Wiretap

# SCAFFOLD, since its clients keep state that has to survive each fault.
TRAINING = {
    "algorithm": "scaffold",
    "rounds": 3,
    "local_epochs": 2,
    "batch_size": 8,  # BatchNorm's statistics need this many steps.
    "learning_rate": 0.002,  # At 0.01 the correction overshoots, and one class wins.
    "schedule": "constant",
}


@pytest.fixture(scope="module")
def simulated(clinics, shared_folder):
    data = {"dataset": clinics / "scans", "labels": clinics / "all.csv"}
    runs = [shared_folder / f"clinics after {rounds}" for rounds in (1, 3)]
    with FileLock(shared_folder / "simulated.lock"):
        if not runs[1].exists():
            with trained_run(data | TRAINING | {"rounds": 1, "workers": 1, "out": runs[0]}):
                shutil.copytree(*runs)
    return data, *runs


class Federation:
    def __init__(self, hosts, clinics, folder, *flags):
        self._hosts, self._clinics, self.folder, self._flags = hosts, clinics, folder, flags
        self.run, self.keys = RunFolder(folder / "run"), folder / "run-keys"

    def serve(self, *flags):
        names = f"--sites={','.join(NAMES)}", f"--classes={','.join(CLASSES)}"
        training = [f"--{name}={value}" for name, value in TRAINING.items()]
        places = f"--address={HUB}:9092", f"--out={self.run.path}"
        hub = self._hosts.lct(None, "serve", *names, *training, *places, *self._flags, *flags)
        hub.says("south.invitation")
        return hub

    def join(self, site, *flags):
        data = f"--dataset={self._clinics / 'scans' / site}", f"--labels={self._clinics / site}.csv"
        places = self.keys / f"{site}.invitation", f"--out={self.folder / site}"
        return self._hosts.lct(site, "join", *places, *data, "--workers=1", *flags)

    def counted(self):
        return [record["sites"] for record in self.run.metrics.read()]

    def largest_gap_to(self, run):
        """After the last round of that run."""
        theirs = RunFolder(run).kept_checkpoint()
        ours = np.load(self.run.path / "checkpoints" / f"round-{theirs.round:07}.npz")
        weights = [name for name in theirs.state if name.startswith("algorithm/weights/")]
        return max(np.abs(ours[f"server/{name}"] - theirs.state[name]).max() for name in weights)


def test_a_killed_site_and_coordinator_change_nothing_and_no_image_leaves(
    hosts, clinics, simulated, tmp_path
):
    federation = Federation(hosts, clinics, tmp_path, "--quorum=3")
    hub = federation.serve()
    wiretap = Wiretap(federation.keys, 9093, 9092)
    sites = {site: federation.join(site) for site in ("centre", "south")}
    sites["north"] = federation.join("north", f"--address={HUB}:9093")

    sites["south"].says("Round 2 of 3")
    sites["south"].kill()
    sites["south"] = federation.join("south")
    sites["south"].says("Round 3 of 3")
    hub.kill()
    done = federation.run.metrics.read()[:2]
    output = federation.serve().ends()

    assert "after round 2 of 3" in output
    assert federation.run.metrics.read()[:2] == done
    assert federation.counted() == [list(NAMES)] * 3
    data, _, out = simulated
    expected = lct_tf.federate(**data, **TRAINING, workers=1, out=out)
    assert federation.largest_gap_to(out) < 1e-5
    result = federation.run.result()
    for name in "test_accuracy", "balanced_accuracy", "worst_client", "examples_trained":
        assert result[name] == pytest.approx(getattr(expected, name))
    assert result["auc"] == pytest.approx(expected.auc, abs=0.01)
    assert result["int8_agreement"] > 0.9
    assert not result["collapsed"]
    assert set(json.loads(federation.run.sites_file.read_text()).values()) == {"served"}

    for site, program in sites.items():
        assert "Federated" in program.ends()
        own = json.loads((tmp_path / site / "result.json").read_text())
        by_site = {
            each["client"]: each["accuracy"] for each in federation.run.scores()["by_client"]
        }
        assert (
            RunFolder(tmp_path / site).scores()["accuracy"] == by_site[site]
        )  # Both are the file's.
        assert own["alone"]["examples"] == own["federated"]["examples"]
    pictures = sorted((clinics / "scans" / "north").glob("SCAN-0*"))
    here, there = (
        lct_tf.predict(tmp_path / f / "model_int8.tflite", pictures) for f in ("run", "north")
    )
    assert here == there

    heard = bytes(wiretap.heard)
    assert b"message/delta/head.kernel" in heard
    assert "SCAN-damaged" in sites["north"].output
    for secret in b"SCAN", b"PATIENT", str(clinics).encode(), b"PNG\r\n":
        assert secret not in heard
    for path in pictures[::8]:
        line = np.asarray(image := Image.open(path))[image.height // 2]
        assert line.tobytes() not in heard
        assert line.astype(np.float32).tobytes() not in heard
    assert (tmp_path / "north" / "sent.log").read_text().count("train: the change") >= 3
    with pytest.raises(lct_tf.InputError, match="at its sites"):
        lct_tf.export_run(federation.run.path)


def test_a_secure_sum_gives_the_same_weights_and_outlasts_a_cut_cable(
    hosts, clinics, simulated, tmp_path
):
    flags = "--secure_sum", "--int8_calibration=percentile"
    federation = Federation(hosts, clinics, tmp_path, *flags)
    hub = federation.serve()
    sites = {site: federation.join(site, "--secure_sum") for site in NAMES}
    hub.says("Round 1/3")
    # Later rounds magnify any rounding, so the sum is judged by the first.
    assert 0 < federation.largest_gap_to(simulated[1]) < 2e-6
    hub.says("Round 2/3")
    hosts.cable("south", "down")
    assert "The model has not reached south" in hub.ends()
    assert federation.counted() == [list(NAMES)] * 2 + [["centre", "north"]]
    assert [each["rounds"] for each in federation.run.result()["sites"]] == [3, 3, 2]
    record = (tmp_path / "north" / "sent.log").read_text()
    assert "masked_params" in record
    assert "message/" not in record

    hosts.cable("south", "up")
    assert "south is served" in federation.serve().ends()
    for site, program in sites.items():
        program.says("The model is here")
        assert (tmp_path / site / "model_int8.tflite").exists()
