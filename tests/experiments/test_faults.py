"""Real faults, dealt to the real command."""

import contextlib
import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.folder import RunFolder
from tests.commands import LCT, SHORT_RUN, lct


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def last_round(run):
    return max((int(p.stem[-7:]) for p in run.glob("checkpoints/round-*.npz")), default=0)


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def as_in_a_terminal():
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background jobs ignore it.


def suffer(run, fault):
    """Lets a run with two workers finish a round, deals it the fault, and returns how it ended."""
    start = last_round(run)
    command = [LCT, "federate", *SHORT_RUN, "--rounds=9999", "--workers=2", f"--out={run}"]
    with psutil.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal
    ) as main:
        try:
            wait_until(lambda: last_round(run) > start or main.poll() is not None)
            workers, finished = main.children(recursive=True), last_round(run)
            assert len(workers) == 2
            fault(main, workers)
            errors = main.communicate(timeout=60)[1]
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                main.kill()
    wait_until(lambda: all(is_gone(worker) for worker in workers), seconds=10)
    assert RunFolder(run).checkpoints.latest().round >= finished
    assert "Traceback" not in errors
    return main.returncode, errors


@pytest.mark.skipif(sys.platform != "linux", reason="Limits a running process with prlimit.")
def test_no_fault_changes_a_bit_of_the_result(tmp_path, run_copy):
    run = tmp_path / "battered"

    def kill(main, workers):
        main.kill()

    def press_ctrl_c(main, workers):
        os.killpg(main.pid, signal.SIGINT)

    def fill_the_disk(main, workers):
        resource.prlimit(main.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))

    def inspect_then_kill_a_worker(main, workers):
        assert not [c for process in (main, *workers) for c in process.net_connections("inet")]
        main.suspend()
        second = lct("federate", *SHORT_RUN, "--rounds=9999", f"--out={run}", status=2)
        assert "is in use" in second.stderr
        main.resume()
        workers[0].kill()

    assert suffer(run, kill)[0] == -signal.SIGKILL
    for fault, expected, message in (
        (press_ctrl_c, 130, "The same command resumes"),
        (fill_the_disk, 1, "Cannot write"),
        (inspect_then_kill_a_worker, 1, "died"),
    ):
        status, errors = suffer(run, fault)
        assert status == expected
        assert message in errors

    rounds = max(last_round(run), 6) + 1
    for out, workers in (run, 2), (run_copy, 1):
        lct("federate", *SHORT_RUN, f"--rounds={rounds}", f"--workers={workers}", f"--out={out}")
    battered, spared = RunFolder(run), RunFolder(run_copy)
    np.testing.assert_equal(battered.checkpoints.latest().state, spared.checkpoints.latest().state)
    assert [record["round"] for record in battered.metrics.read()] == list(range(1, rounds + 1))
    assert not list(run.rglob("*.partial"))


def test_a_loss_that_is_not_finite_names_the_round_and_the_client(run_copy):
    checkpoints = RunFolder(run_copy).checkpoints
    state = checkpoints.latest().state
    state["algorithm/weights/trainable/head.kernel"][:] = 3e38  # Finite, but the logits overflow.
    checkpoints.save(Checkpoint(6, state, {}))

    done = lct("federate", *SHORT_RUN, "--rounds=8", "--workers=1", f"--out={run_copy}", status=1)

    assert "of client " in done.stderr
    assert "stopped being finite in round 7" in done.stderr
    np.testing.assert_equal(checkpoints.latest().state, state)
