import dataclasses
import shlex

import numpy as np
import pytest
from PIL import Image

import lct_tf
from lct_tf.api import comparing
from lct_tf.configuration import at_sites, on_phones
from lct_tf.configuration.photographs import recipe_for
from lct_tf.configuration.resolving import choices, configure, with_recipe
from lct_tf.configuration.splitting import divide
from lct_tf.errors import InputError, Question
from lct_tf.recipes import after_reading
from lct_tf.recipes.facts import RunFacts
from lct_tf.recipes.fast import fast, fast_1
from lct_tf.recipes.paper import paper
from lct_tf.recipes.photos import photos
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import CENTRALLY, FEDERATE_OPTIONS, TRAIN_OPTIONS, Settings
from tests import toys
from tests.release.commands import lct

# All that may change with an option, because it is worked out from it.
_LENGTH = "rounds local_epochs local_fraction"
_LOCAL_LENGTH = "frozen_rounds learning_rate server_momentum"
_GUARD = "solve_head solve_first rounds"
DERIVED = {
    "examples": f"{_LENGTH} {_LOCAL_LENGTH} server_learning_rate batch_size momentum warmup_rounds",
    "rounds": f"{_LOCAL_LENGTH} warmup_rounds batch_size momentum",
    "local_fraction": "rounds server_learning_rate server_momentum",
    "local_epochs": "rounds local_fraction server_learning_rate server_momentum",
    "clients": f"clients_per_round {_LENGTH} {_LOCAL_LENGTH} solve_head",
    "clients_per_round": f"{_LENGTH} {_LOCAL_LENGTH} solve_head",
    "batch_size": "learning_rate momentum",
    "optimizer": "learning_rate weight_decay momentum batch_size",
    "schedule": "solve_head frozen_rounds",
    # The paper trains its baselines otherwise, and only BatchNorm has statistics to freeze.
    "model": "optimizer learning_rate weight_decay frozen_rounds",
    "head_only": "keep validation_fraction rounds warmup_rounds local_fraction mirror",
    "epsilon": "head_only keep validation_fraction rounds warmup_rounds local_fraction mirror "
    "independent_splits confidence_images",
    "noise_multiplier": "keep validation_fraction independent_splits confidence_images "
    "normalization",
    **dict.fromkeys(["update_clip_norm", "zeroing_norm", "aggregator"], _GUARD),
    **dict.fromkeys(["solve_head", "solve_first"], "solve_first rounds"),
    **dict.fromkeys(["keep", "partition"], "validation_fraction"),
    **dict.fromkeys(["validation_fraction", "partition_file"], "confidence_images"),
}
VALUES = {
    "examples": [20_000, 900_000],
    "rounds": [2, 29, 500],
    "model": ["lct-1/1", "lct-fast", "resnet-20"],
    "clients_per_round": ["3"],
    "clients": [4, 40],
    "local_epochs": [0.5, 2],
    "class_weights": ["balanced"],
    "first_round_images": ["5-9"],
    "groups": ["F,M"],
    "positive_class": [],
    "backbone": [],
    **{name: [] for name in ("recipe", "algorithm", "start", "teacher", "unlabelled")},
    **{name: [] for name in ("algorithm_options", "dataset")},
}


def resolved(given):
    """Resolves the options for 20,000 made-up training images, which takes no reading."""
    given, chosen, architecture = choices(given, None)
    settings = Settings.pick({"clients": 10} | chosen)
    draft = RunConfig(settings, tuple(given), "x", "", (28, 28, 1), tuple("abc"), 0, "", 20_000)
    draft = dataclasses.replace(draft, architecture=architecture)
    return with_recipe(draft, chosen, 1000, None).settings.values()


def values_of(option):
    usual = {bool: [True, False], int: [8], float: [0.25], str: ["some"]}[option.kind]
    return VALUES.get(option.name, option.rule.choices or usual)


@pytest.mark.parametrize("is_central", [False, True])
@pytest.mark.parametrize("recipe", ["fast", "fast-1", "paper", "photos"])
def test_an_option_changes_only_itself_and_what_is_derived_from_it(recipe, is_central, backbone):
    base = {"recipe": recipe} | (CENTRALLY if is_central else {})
    base |= {"backbone": str(backbone)} if recipe == "photos" else {}
    usual, surprises, taken = resolved(base), {}, 0
    options = (each for each in FEDERATE_OPTIONS if each.name in usual)
    for option in (each for each in options if each in TRAIN_OPTIONS or not is_central):
        for value in values_of(option):
            before = base | {"update_clip_norm": 1.0} if option.name == "noise_multiplier" else base
            try:
                found, then = (
                    resolved(before | {option.name: value}),
                    usual if before is base else resolved(before),
                )
            except InputError:
                continue
            changed = {name for name in found if found[name] != then[name]} - {option.name}
            taken += 1
            if unexpected := changed - set(DERIVED.get(option.name, "").split()):
                surprises[option.name, value] = unexpected
    assert surprises == {}
    assert taken > 60


@pytest.mark.parametrize(
    "given",
    [
        {"compression_bits": 8},
        {"update_clip_norm": 1e6},
        {"aggregator": "median"},
        {"noise_multiplier": 1.0, "update_clip_norm": 1.0},
        {"rounds": 2},
        {"schedule": "constant"},
        {"model": "lct-1/1"},
    ],
)
def test_muon_stays(given):
    found, usual = resolved(given), resolved({})
    assert (found["algorithm"], found["model"]) == ("muon", given.get("model", "lct-fast-2"))
    assert found["local_fraction"] == usual["local_fraction"]
    assert resolved(CENTRALLY)["optimizer"] == "muon"


@pytest.mark.parametrize(
    ("flag", "added"),
    [
        ("--learning_rate=0.01", {"algorithm": "fedavgm"}),
        ("--local_epochs=2", {"algorithm": "fedavgm"}),
        ("--normalization=group", {"model": "lct-fast"}),
        ("--epsilon=4", {"recipe": "photos"}),
    ],
)
def test_a_flag_that_needs_another_table_is_refused_with_the_command_that_works(
    flag, added, backbone, monkeypatch
):
    monkeypatch.setattr("lct_tf.models.pretrained.backbones._downloaded", lambda _: backbone)
    outcome = lct("federate", flag)
    [(name, value)], (key, _, text) = added.items(), flag[2:].partition("=")
    assert outcome.status == 2
    assert shlex.split(outcome.stderr.splitlines()[-1]) == [
        "lct",
        "federate",
        flag,
        f"--{name}={value}",
    ]
    assert resolved({key: text if key == "normalization" else float(text)} | added)[name] == value


@pytest.mark.parametrize("recipe", ["fast", "fast-1", "paper", "photos"])
@pytest.mark.parametrize(
    "more", [{}, {"rounds": 100}, {"local_fraction": 0.02}, {"clients_per_round": "2"}]
)
@pytest.mark.parametrize("examples", [30_000, 300_000])
def test_the_budget_is_kept(recipe, more, examples):
    given = {"recipe": recipe, "examples": examples} | more
    settings = Settings.pick(after_reading(RunFacts("x", 20_000, True, 10, False, given)) | given)
    method = settings.method
    held = 2000 * method.cohort_sizes[0] * settings.epochs_a_round
    assert 0.95 * examples < held * (method.training_rounds - method.solve_first) <= examples


def test_a_budget_that_the_length_cannot_meet_is_refused():
    with pytest.raises(InputError, match=r"--examples=100000 does not fit .* allows 40,000"):
        resolved({"examples": 100_000, "rounds": 2})
    with pytest.raises(InputError, match="less than one round's 20,000"):
        resolved({"examples": 100, "local_fraction": 1})


def test_rates_follow_the_length_that_the_budget_gives():
    by_budget = resolved({"recipe": "fast-1", "examples": 10_000_000})
    by_length = resolved({"recipe": "fast-1", "rounds": by_budget["rounds"]})
    assert by_budget["learning_rate"] == by_length["learning_rate"] == 0.06
    assert resolved({"algorithm": "fedsgd", "examples": 2_000_000})["rounds"] >= 100


def test_a_coordinator_judges_the_budget_only_once_it_knows_the_data():
    given = {"classes": "a,b", "examples": 100_000, "rounds": 20}
    assert at_sites.draft(given, 3).settings.method.rounds == 20
    assert on_phones.draft(given).settings.method.rounds == 20


def test_a_run_with_a_budget_resumes_and_extends(tmp_path):
    given = {"dataset": "digits", "examples": 5000, "local_fraction": 0.5, "schedule": "constant"}
    config, dataset = configure(given)
    (folder := RunFolder(tmp_path)).create(config, divide(dataset, config.settings).partition)
    assert configure(given, folder)[0].settings.method.rounds == 7
    assert configure(given | {"rounds": 20}, folder)[0].settings.method.rounds == 20


@pytest.mark.parametrize(("named", "positive"), [({}, "b"), ({"positive_class": "a"}, "a")])
def test_an_update_keeps_the_positive_class_in_any_order(tmp_path, named, positive):
    first, partition = (
        at_sites.draft({"classes": "a,b"} | named, 3),
        toys.partition([1], np.zeros(1, int)),
    )
    RunFolder(tmp_path).create(first, partition)
    update = at_sites.draft({"classes": "b,a", "start": str(tmp_path)}, 3)
    assert update.settings.scoring.positive_class == positive


def write_photographs(folder, side):
    for number in range(12):
        (folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        pixels = np.random.RandomState(number).randint(256, size=(side, side, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / "ab"[number % 2] / f"{number}.png")
    return {"dataset": str(folder)}


def test_photographs_get_the_photos_recipe_unless_a_flag_rules_it_out(
    tmp_path, backbone, monkeypatch
):
    monkeypatch.setattr("lct_tf.models.pretrained.backbones._downloaded", lambda _: backbone)
    large, small = (write_photographs(tmp_path / str(side), side) for side in (100, 64))
    assert recipe_for(large) == recipe_for(large | {"epsilon": 4.0}) == "photos"
    assert recipe_for(large | CENTRALLY) == "photos"
    assert configure(large, recipe="photos")[0].model_name == "lct-photos"
    others = (
        {"model": "lct-1/1"},
        {"image_size": 32},
        {"recipe": "fast"},
        {"algorithm": "fedavg"},
        small,
    )
    assert [recipe_for(large | each) for each in others] == [None] * 5


def test_without_a_network_photographs_are_told_both_ways_on(tmp_path, host):
    with pytest.raises(Question, match=r"(?s)--backbone=FILE.*--recipe=fast"):
        lct_tf.federate(**write_photographs(tmp_path / "photos", 100), out=tmp_path / "run")


@pytest.mark.parametrize(
    ("dataset", "clients", "expected"),
    [
        ("cifar10", 10, (3e-3, 60, 5, 64)),
        ("CIFAR-100", 50, (5e-3, 100, 5, 64)),
        ("imagenet_resized/32x32", 10, (5e-3, 60, 5, 64)),
        ("mnist", 50, (1e-3, 60, 3, 64)),
        ("fashion-mnist", 10, (3e-3, 30, 3, 64)),
        ("emnist/balanced", 10, (3e-3, 30, 3, 128)),
        ("femnist", 180, (1e-3, 120, 3, 16)),
    ],
)
def test_the_paper_recipe_follows_the_paper(dataset, clients, expected):
    recipe = paper(RunFacts(dataset, 50_000, False, clients, False, {}))
    names = "learning_rate", "rounds", "local_epochs", "batch_size"
    assert tuple(recipe[name] for name in names) == expected
    assert recipe["clients_per_round"] == 10


@pytest.mark.parametrize(
    ("model", "rates"),
    [
        ("resnet-32", [5e-3, 5e-3, 1e-3]),
        ("mobilenetv2/0.5", [5e-3, 3e-3, 3e-3]),
        ("vit-lite-2/8", [1e-3] * 3),
        ("cct-2/2", [1e-3] * 3),
    ],
)
def test_each_baseline_has_its_own_optimizer(model, rates):
    tasks = (
        RunFacts(n, 1, False, 1, False, {"model": model}) for n in ("emnist", "mnist", "femnist")
    )
    recipes = list(map(paper, tasks))
    assert [each["learning_rate"] for each in recipes] == rates
    assert recipes[0].get("weight_decay") == (1e-4 if model[:3] in ("vit", "cct") else None)


@pytest.mark.parametrize(
    ("task", "rounds", "budget", "mirror"),
    [
        (RunFacts("cifar10", 50_000, True, 10, False, {}), 120, 3_000_000, True),
        (RunFacts("fashion-mnist", 60_000, False, 10, False, {}), 30, 540_000, False),
        (RunFacts("femnist", 32_000, False, 180, False, {}), 120, 540_000, False),
        (RunFacts("svhn_cropped", 73_000, True, 10, False, {}), 120, 3_000_000, False),
    ],
)
def test_the_fast_recipes_keep_their_budget_and_mirror_no_digits(task, rounds, budget, mirror):
    recipe, held = fast(task), task.images * 10 / task.clients
    examples = recipe["rounds"] * recipe["local_epochs"] * recipe["local_fraction"] * held
    assert 0.9 * budget < examples < budget
    assert 1000 < examples / recipe["rounds"] < 3500
    assert (recipe["algorithm"], recipe["mirror"]) == ("muon", mirror)

    recipe = fast_1(task)
    examples = recipe["rounds"] * recipe["local_epochs"] * task.images * 10 / task.clients
    assert 0.95 * budget < examples < budget
    assert (recipe["rounds"], recipe["mirror"]) == (rounds, mirror)


def test_a_given_cohort_is_followed():
    few, everyone = (
        fast_1(RunFacts("x", 60_000, False, 20, False, {"clients_per_round": n})) for n in (2, 20)
    )
    assert (few["rounds"], few["solve_head"]) == (120, False)
    assert (everyone["rounds"], everyone["solve_head"]) == (30, True)
    assert 120 * few["local_epochs"] * 6_000 == pytest.approx(540_000, rel=0.02)


def test_a_head_that_is_not_solved_gets_rounds_to_learn_in():
    given = [{"head_only": True}, {"head_only": True, "solve_head": False}]
    assert [fast(RunFacts("x", 99, True, 5, False, n, "checkpoint"))["rounds"] for n in given] == [
        2,
        10,
    ]


def test_the_length_of_an_extendable_run_changes_no_default():
    short, long = ({"schedule": "constant", "rounds": rounds} for rounds in (5, 500))
    assert fast(RunFacts("x", 1000, False, 4, False, short)) == fast(
        RunFacts("x", 1000, False, 4, False, long)
    )


def test_a_comparison_warns_where_an_algorithm_changes_the_model(tmp_path, caplog):
    every = [("Plain", {"algorithm": "fedavg"}), ("FedBN", {"algorithm": "fedbn"})]
    comparing._warn_of_unlike_defaults(tmp_path, every, [0])
    assert "is lct-fast-2 for 'Plain' with seed 0, and lct-fast for 'FedBN'" in caplog.text


@pytest.mark.parametrize("cohort", [5, 30])
def test_fine_tuning_keeps_its_budget_however_many_clients_a_round_has(cohort):
    recipe = photos(
        RunFacts("flowers", 20_000, True, 100, False, {"clients_per_round": str(cohort)})
    )
    assert 60 * recipe["local_fraction"] * cohort * 200 == pytest.approx(20_000, rel=0.01)
