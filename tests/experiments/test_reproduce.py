import csv
import json
import statistics
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from filelock import FileLock
from lct_experiments.reproduce import PRESETS, call, describe, read_preset
from sklearn.datasets import load_digits

from lct_tf import InputError
from lct_tf.api.reproducing.trials import Store
from lct_tf.federated.plan import global_weights
from lct_tf.models.pruning import encoder_widths
from lct_tf.models.registry import MODELS
from lct_tf.options import plain_name
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import ReproductionSettings
from lct_tf.settings.grid import narrowed
from tests.commands import lct

# A corner of each preset, chosen so that they share runs.
CENTRAL = {"models": "lct-1/1", "where": "CIFAR-10 central"}
FEDERATED = {"models": "vit-lite-2/8", "where": "beta 0.5"}
CORNERS = {
    "table-3": CENTRAL,
    "table-4": FEDERATED | {"datasets": "cifar10"},
    "table-5": FEDERATED | {"datasets": "cifar10"},
    "table-6": {"models": "vit-lite-2/8", "where": "2-10 a round"},
    "table-7": CENTRAL,
    "table-8": CENTRAL | {"where": "central"},
    "table-9": CENTRAL,
    "table-10": {"where": "ViT-Tiny (pre-trained),CIFAR-10 central"},
    "table-11": {"models": "lct-1/1", "where": "central"},
    "table-12": {"models": "lct-1/1", "where": "scheduled"},
    "table-13": {"models": "vit-lite-2/8", "where": "Fashion 10 clients beta 0.1"},
    "figure-1": {"models": "lct-1/1"},
    "figure-4": {},
    "figure-5": {"models": "lct-1/1"},
    "figure-6": FEDERATED,
    "figure-7": FEDERATED,
    "figure-8": {"models": "lct-1/1", "where": "32 pixels"},
    "figure-9": {"models": "lct-1/1", "where": "4 heads"},
    "figure-10": FEDERATED,
    "figure-11": {"models": "vit-lite-2/8", "where": "5 epochs,beta 0.5"},
    "fedrev": {"where": "FED-REV", "datasets": "mnist"},
    "distillation": {"where": "Distillation and VAE", "datasets": "organamnist"},
    "vitfl-cifar10": {"where": "ViT FedAvg,split 3"},
    "vitfl-clipping": {"where": "ViT unclipped"},
    "vitfl-retina": {"where": "ViT FedAvg,split 2"},
    "vitfl-celeba": {"where": "ViT FedAvg"},
    "vitfl-openimage": {"where": "ViT FedAvg"},
}
OWN = """\
--title=Mine
--model=vit-lite-2/8
--recipe=paper
--dataset=cifar10
--rounds=7
--local_epochs=1
--federated_seeds=2
--column=even: partition=iid
--column=skewed: beta=0.1
--row=Small: paper=12.5,-
"""


@pytest.fixture(scope="module")
def places(shared_folder, tmp_path_factory):
    """Some of the digits, under the name of every dataset of the papers."""
    data, digits = shared_folder / "papers' data", load_digits()
    with FileLock(shared_folder / "papers.lock"):
        if not data.exists():
            data.mkdir()
            arrays = {"images": np.uint8(digits.images[:300] * 15), "labels": digits.target[:300]}
            for name in {cell.dataset for each in PRESETS for cell in read_preset(each).cells()}:
                has_owners = name in ("femnist", "tff/celeba", "openimage")
                owners = {"client_ids": np.arange(300) % 12} if has_owners else {}
                np.savez(data / f"{plain_name(name)}.npz", **arrays, **owners)
    return {"data": data, "out": tmp_path_factory.mktemp("out"), "engine": "direct", "workers": 1}


@pytest.fixture(autouse=True)
def tiny_models(monkeypatch, checkpoints, in_one_process):
    """A tiny ViT stands in for every model, whether it is named or fetched."""
    for name in MODELS:
        monkeypatch.setitem(MODELS, name, ("vit", {"encoders": 1, "patch": 4, "width": 48}))
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda _, name: checkpoints / "vit" / name
    )


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_runs_in_short_mode(name, places):
    summary = call(name, short=True, **CORNERS[name], **places)
    grid = read_preset(name)
    if grid.settings.figure:
        assert "SHORT MODE" in "".join(ElementTree.parse(summary["figure"]).getroot().itertext())
    if grid.settings.figure != "counts":
        chosen = narrowed(grid.cells(), ReproductionSettings(**CORNERS[name]))
        scores = {(each["row"], each["column"]): each["best"] for each in summary["cells"]}
        assert all(0 <= scores[cell.row, cell.column] <= 100 for cell in chosen)
        assert None in scores.values()
        assert "SHORT MODE" in Path(summary["folder"], "table.md").read_text()
    assert "SHORT MODE" in describe(summary)


@pytest.mark.parametrize("name", PRESETS)
def test_every_row_and_column_of_a_preset_is_a_sound_run(name, places):
    cells = [cell.shortened() for cell in read_preset(name).cells()]
    store = Store(ReproductionSettings(data=places["data"], out=places["out"]), cells)
    for cell in cells:
        if cell.row == cells[0].row or cell.column == cells[0].column:
            assert store.trials(cell)[0].config().settings.model.model == cell.model


def test_presets_hold_the_papers_figures_in_the_right_cells():
    for name, row, column, figure in (
        ("table-4", "LCT-1/1", "CIFAR-10 10 clients beta 0.1", 76.02),
        ("table-6", "MobileNetV2/0.5", "10 a round", 74.60),
        ("table-13", "LCT-1/1", "Fashion 10 clients beta 0.1", 82.75),
    ):
        cells = read_preset(name).cells()
        assert [c.paper for c in cells if (c.row, c.column) == (row, column)] == [figure]


def test_own_preset_is_estimated_scored_by_the_papers_rule_and_reused(places, tmp_path):
    (preset := tmp_path / "mine.flags").write_text(OWN, "utf-8-sig", newline="\r\n")
    options = places | {"out": tmp_path, "where": "even"}
    estimated = call(str(preset), estimate=True, **options)
    assert (estimated["estimate"]["runs"], estimated["estimate"]["examples"]) == (2, 2 * 7 * 240)
    assert not (tmp_path / "runs").exists()
    (halved := tmp_path / "half.flags").write_text(OWN + "--local_fraction=0.5")
    assert call(str(halved), estimate=True, **options)["estimate"]["examples"] == 7 * 240

    even, skewed = call(str(preset), **options)["cells"]
    logs = [Path(run, "metrics.jsonl").read_text().splitlines() for run in even["runs"]]
    medians = [statistics.median(json.loads(r)["test_accuracy"] for r in log[2:]) for log in logs]
    assert len(set(medians)) == 2
    assert (even["best"], even["mean"]) == pytest.approx((100 * max(medians), 50 * sum(medians)))
    assert (even["paper"], skewed["best"], skewed["paper"]) == (12.5, None, None)
    with (tmp_path / "mine" / "table.csv").open(encoding="utf-8-sig") as file:
        assert [row["best"] for row in csv.DictReader(file)] == [str(even["best"]), ""]

    flags = (f"--{name}={value}" for name, value in (options | {"where": "skewed"}).items())
    again = lct("reproduce", preset, "--estimate", "--seeds=1", *flags)
    assert "To train: 1 run, 1,680 examples" in again.stderr
    assert f"{even['best']:.2f} ({even['mean']:.2f} of 2)  12.50" in again.stdout
    max(Path(even["runs"][0], "checkpoints").iterdir()).unlink()
    assert call(str(preset), estimate=True, **options)["estimate"]["examples"] == 240


@pytest.mark.parametrize("name", ["figure-8", "figure-11"])
def test_short_mode_keeps_what_a_figure_varies(name):
    cells = read_preset(name).cells()
    short = {repr(sorted(cell.shortened().options.items())) for cell in cells}
    assert len(short) == len(cells)


def test_rows_can_prune_another_rows_run_and_be_scored_under_quantization(places, tmp_path):
    rows = (
        "Cut: start=@Small prune_share=0.5 importance=taylor",
        "EMA: score=ema",
        "FQ: score=fq-vit",
    )
    text = OWN.replace("rounds=7", "rounds=2") + "".join(f"--row={row}\n" for row in rows)
    (preset := tmp_path / "mine.flags").write_text(text)
    summary = call(str(preset), **places | {"out": tmp_path, "where": "even", "seeds": 1})
    whole, cut, ema, fq = summary["cells"][::2]
    assert whole["runs"] == ema["runs"] == fq["runs"] != cut["runs"]
    folder = RunFolder(whole["runs"][0])
    assert ema["best"] == 100 * folder.exports()["int8"]["accuracy"]
    assert fq["best"] == folder.measures()["fq-vit"]
    pruned = global_weights(RunFolder(cut["runs"][0]).kept_checkpoint().state)
    assert list(encoder_widths(pruned).values()) == [[24, 64]]


def test_a_phrase_fits_whole_words_only():
    cells = narrowed(read_preset("table-6").cells(), ReproductionSettings(where="10 a round"))
    assert {cell.column for cell in cells} == {"10 a round"}


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (OWN, {"models": "resnet"}, "has only vit-lite-2/8"),
        (OWN, {"where": "odd"}, "no row or column has 'odd'"),
        (OWN, {"data": "nowhere"}, "not a folder"),
        (OWN + "--row=Other: paper=1", {}, "for every column"),
        (OWN + "--row=Other: paper=1,x", {}, "takes numbers"),
        (OWN + "--row=Small:", {}, "of its own name"),
        (OWN + "--row=Other: teacher=@Nobody", {}, "no such row"),
        (OWN + "--row=Other: teacher=@Other", {}, "needs its own run"),
        (OWN + "--row=Other: algorithm=distill", {}, "needs --teacher"),
        (OWN + "--row=Other: algorithm=cwt compression_bits=6", {}, "averages nothing"),
        (OWN + "--row=Other: algorithm=distill teacher=none", {}, "not a run folder"),
        (OWN + "--row=Other: model=lct-9", {}, "In Other, even"),
        (OWN + "--dataset=/no/such", {}, "is not to be had"),
    ],
)
def test_a_slip_is_refused_before_any_training(text, options, cause, places, tmp_path):
    (preset := tmp_path / "mine.flags").write_text(text)
    with pytest.raises(InputError, match=cause):
        call(str(preset), **places | {"out": tmp_path} | options)
    assert not (tmp_path / "runs").exists()
