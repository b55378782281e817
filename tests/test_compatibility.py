"""The table of what goes with what, and the page that is made from it."""

import re
from pathlib import Path

import pytest

import lct_tf
from lct_tf import InputError
from lct_tf.configuration.resolving import configure
from lct_tf.federated.algorithms import build_algorithm
from lct_tf.federated.program import Program
from lct_tf.federated.tasks import registry
from lct_tf.settings import AggregationSettings, Settings, TrainingSettings, compatibility
from lct_tf.settings.algorithms import ALGORITHMS, TRAITS, known_traits
from tests import toys
from tools.reference import page

DOCS = Path(__file__).parents[1] / "docs"
PRIVATE = {"noise_multiplier": 2.0, "update_clip_norm": 0.5}
_FACTS = "sites phones trained backbone_teacher statistics dense_head batch_norm"


def check(options):
    compatibility.check_compatibility(
        Settings.pick({"clients_per_round": 5} | options), (8, 8, 1), {}
    )


def test_the_reference_is_made_from_the_options_and_the_table():
    assert (DOCS / "reference.md").read_text() == page(), "Run make docs."


def test_every_name_in_the_table_is_a_feature_or_an_option():
    settings = Settings.pick({})
    known = {*compatibility._features(settings, (8, 8, 1)), *_FACTS.split(), *TRAITS}
    rows = *compatibility.CONFLICTS, *compatibility.REQUIREMENTS, *compatibility.EFFECTS
    assert {name for row in rows for side in row[:2] for name in side.split()} <= known
    for _, switch, choices in compatibility.EFFECTS:
        for choice in choices.split():
            Settings.pick({switch: choice})


@pytest.mark.parametrize("name", ALGORITHMS)
def test_the_traits_known_beforehand_are_those_of_the_built_round(name):
    algorithm = build_algorithm(name, TrainingSettings())
    private = toys.linear_model if algorithm.private_model else None
    built = Program(
        algorithm, toys.batch_norm_model, AggregationSettings(), 1, private
    ).traits.features
    traits = "sequential", "summed", "stateful", "taught", "personal"
    assert [known_traits(name)[trait] for trait in traits] == [built[trait] for trait in traits]
    assert set(ALGORITHMS[name].traits) <= TRAITS.keys()


def test_the_docs_say_what_each_task_discloses():
    text = (DOCS / "sites-security.md").read_text()
    assert set(registry()) <= set(re.findall(r"`(\w+)`", text))
    assert [task.name for task in registry().values() if task.discloses[1:] not in text] == []


@pytest.mark.parametrize(
    "other",
    [
        {"solve_head": True},
        {"shared_fraction": 0.05},
        {"top_up": 5},
        {"class_weights": "balanced"},
        {"secure_sum": True},
        {"aggregator": "median"},
        {"clients_per_round": "2-5"},
    ],
)
def test_options_that_void_privacy_are_refused_by_name(other):
    check(other)
    with pytest.raises(InputError, match=f"--{next(iter(other))}"):
        check(PRIVATE | other)


def test_an_aggregator_that_would_cut_nothing_is_refused():
    with pytest.raises(InputError, match="enough --clients_per_round for it to cut"):
        check({"aggregator": "median", "clients_per_round": "2-9"})


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (PRIVATE | {"normalization": "batch", "model": "resnet-20"}, "--normalization=group"),
        (PRIVATE | {"algorithm": "fedkd", "mentor": "vit-lite-1/4"}, "clients keep state"),
        ({"algorithm": "scaffold", "aggregator": "median"}, "also sends bare sums"),
        ({"algorithm": "cwt", "secure_sum": True}, "averages nothing"),
    ],
)
def test_a_round_that_voids_a_guarantee_is_refused(options, reason, tmp_path, in_one_process):
    with pytest.raises(InputError, match=reason):
        lct_tf.federate(**{"model": "vit-lite-1/4"} | options, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("given", "warnings"),
    [
        ({"mu": 0.1}, ["--mu has no effect without --algorithm=fedprox."]),
        ({"mu": 0.1, "algorithm": "fedprox"}, []),
        ({"delta": 0.1}, ["--delta has no effect without --noise_multiplier or --epsilon."]),
        ({"beta": 0.1}, []),
        (
            {"algorithm": "fedsgd", "momentum": 0.5},
            ["--momentum has no effect on the rounds of fedsgd, which has --server_momentum."],
        ),
        (
            {"solve_head": True, "rounds": 1},
            ["--solve_head has no effect in a run of one round, as it takes the last for itself."],
        ),
        (
            {"algorithm": "muon", "momentum": 0.5},
            ["--momentum has no effect on the rounds of muon, which has --server_learning_rate."],
        ),
    ],
)
def test_an_option_without_effect_gets_a_warning(given, warnings):
    config, _ = configure(given)
    assert list(compatibility.without_effect(config.settings, config.given)) == warnings
