"""Every kind of algorithm gives at sites what it gives in simulation. No network takes part."""

import dataclasses
import functools
import shutil

import numpy as np
import pytest

from lct_tf import InputError
from lct_tf.api.configuration import configure
from lct_tf.api.division import divide
from lct_tf.federated import direct
from lct_tf.federated.holdings import Holdings
from lct_tf.federated.plan import global_weights
from lct_tf.federated.program import Program
from lct_tf.federated.rounds import Loop, run_rounds
from lct_tf.federated.runner import InlineRunner
from lct_tf.federated.simulation import Simulation
from lct_tf.federated.worker import Worker
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import CoordinatorSettings, Execution
from lct_tf.sites.federation import Sites
from lct_tf.sites.holding import Holding
from lct_tf.sites.packing import packed, unpacked
from lct_tf.sites.roll import Roll
from lct_tf.sites.work import Work
from tests.toys import partition as toy_partition

TINY = """
import keras
from lct_tf.layers import Encoder

def build(shape, classes):
    pixels = keras.Input(shape)
    tokens = keras.layers.Reshape((4, 16))(keras.layers.Rescaling(1 / 255)(pixels))
    features = keras.layers.Flatten()(Encoder(16, 4, 8, 0.0)(tokens))
    return keras.Model(pixels, keras.layers.Dense(classes, name="head")(features))
"""


class Post:
    """Stands in for the link, and hands each letter straight to a site's work."""

    def __init__(self, works):
        self.sites, self.gate, self.keyring = works, self, self

    def is_admitted(self, site):
        return True

    def state_of(self, site):
        return "connected"

    def exchange(self, contents, *_):
        return {s: packed(self.sites[s].answer(unpacked(each))) for s, each in contents.items()}


@functools.cache
def make_plan(settings, model):
    program = Program.named(
        settings.method.algorithm, settings.training, model, settings.aggregation, 1
    )
    return direct.compile_plan(program)


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "cwt"},
        {"algorithm": "fedrev", "prune_every": 1, "prune_sigmas": 0},
        {"algorithm": "fedkd"},
        {"algorithm": "distill", "teacher": "unread"},
        {"aggregator": "median"},
    ],
    ids=lambda options: next(iter(options.values())),
)
def test_sites_match_the_simulation(options, tmp_path):
    (tmp_path / "tiny.py").write_text(TINY)
    name = f"{tmp_path}/tiny.py:build"
    common = {"model": name, "mentor": name, "clients": 3, "rounds": 2, "local_epochs": 1}
    config, dataset = configure(common | {"most_images": 90, "solve_head": False} | options)
    settings, spec = config.settings, config.model_spec
    whole = divide(dataset, settings).partition
    plan, runner, images = make_plan(settings, spec), InlineRunner(), dataset.image_file.map()
    runner.install(Worker, images, spec, plan)
    other = runner.worker.initial_weights(1)

    def final_weights(federation, folder):
        def refit(weights):
            smaller = make_plan(settings, spec.fitted_to(weights))
            runner.install(Worker, images, spec.fitted_to(weights), smaller)
            return dataclasses.replace(federation, plan=smaller)

        runner.install(Worker, images, spec, plan)
        with (run := RunFolder(tmp_path / folder)).locked():
            loop = Loop(run, Execution(progress=False), "direct", refit)
            return global_weights(run_rounds(federation, None, loop).state)

    works = {}
    for number, site in enumerate(whole.client_names.tolist()):
        share = whole.share(number, 0)
        own = toy_partition([len(share.rows)], share.labels)
        own = dataclasses.replace(own, train=share.rows, test=whole.test[number::3])
        works[site] = Work(
            Holding(dataset, own), config, whole.class_shares, tmp_path / site, make_plan
        )
    roll = Roll(Post(works), CoordinatorSettings(), tmp_path / "sites.json")
    sites = Sites(plan, runner, settings, whole, roll, {})
    teaches = "teacher" in options
    sites.prepare(vars(settings.model), other if teaches else {}, True)
    shares = (whole.share(number, 0) for number in range(3))
    logits = np.concatenate([runner.worker.own_logits(other, share) for share in shares])
    holdings = Holdings(whole, settings, teacher_logits=logits if teaches else None)
    simulation = Simulation(plan, runner, settings, whole, holdings, dataset.labels, 0, other)

    ours, expected = final_weights(sites, "at sites"), final_weights(simulation, "simulated")
    for path in expected:
        np.testing.assert_allclose(ours[path], expected[path], atol=1e-5)
    if options.get("algorithm") == "fedkd":
        shutil.rmtree(tmp_path / "client 1" / "state")
        with pytest.raises(InputError, match="lacks what this site kept"):
            sites.run_round(RunFolder(tmp_path / "at sites").checkpoints.latest())
    is_pruned = ours["trainable/encoder_1.query.bias"].size < 16
    assert is_pruned == (options.get("algorithm") == "fedrev")
