"""The photos recipe beside its rivals, at 10 clients and beta 0.1: accuracy, size and latency.

    python -m benchmarks.photos --dataset=DATA/flowers_all --plot=photos.png

Finished runs in --out are not repeated. All files are timed in turns on one thread.
"""

import statistics
from pathlib import Path
from typing import Any, NamedTuple

from absl import app, flags
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter, StrMethodFormatter

import lct_tf
from benchmarks.photos.subsets import with_labels_for
from lct_tf.export.interpreter import PhoneModel
from lct_tf.export.timing import inference_job, median_seconds
from lct_tf.runs.folder import RunFolder

_PHOTOS, _UNTAUGHT = {"recipe": "photos"}, {"recipe": "fast-1"}
# Cases would differ in whether they hold images out for a rule, and in the size of it.
_WITHOUT_DOUBT: dict[str, Any] = {
    "confidence_images": 0,
    "min_confidence": 0,
    "unfamiliar_share": 0,
}
_TAUGHT = _UNTAUGHT | {"algorithm": "distill", "teacher": "tiny"}
_PLOTTED: dict[str, dict[str, Any]] = {
    "tiny": _PHOTOS,
    "tiny, frozen": _PHOTOS | {"head_only": True},
    "small": _PHOTOS | {"backbone": "small"},
    "small, frozen": _PHOTOS | {"backbone": "small", "head_only": True},
    "medium, frozen": _PHOTOS | {"backbone": "medium", "head_only": True},
    "ResNet-18, frozen": _PHOTOS | {"model": "timm/resnet18.a1_in1k"},
    "from scratch": {"recipe": "fast"},
}
_CASES: dict[str, dict[str, Any]] = _PLOTTED | {
    "medium": _PHOTOS | {"backbone": "medium"},
    "tiny, encoder": _PHOTOS | {"model": "lct-photos-encoder"},
    "tiny, 300 labels": _PHOTOS | {"labelled": 300},
    "taught": _TAUGHT,
    "taught, fixed answers": _TAUGHT | {"teacher_views": 0},
    "untaught, 300 labels": _UNTAUGHT | {"labelled": 300},
    "taught, 300 labels": _TAUGHT | {"labelled": 300},
    "taught, 300 labels and unlabelled": _TAUGHT | {"labelled": 300, "unlabelled": True},
}

_DATASET = flags.DEFINE_string("dataset", None, "A folder with a folder a class.", required=True)
_CHOSEN = flags.DEFINE_multi_enum("case", list(_PLOTTED), list(_CASES), "May be repeated.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "From 0 upwards.")
_OUT = flags.DEFINE_string("out", "runs/photos", "Holds all the runs.")
_PLOT = flags.DEFINE_string("plot", None, "An image file to draw into.")


class Row(NamedTuple):
    case: str
    accuracies: list[float]
    kilobytes: float
    milliseconds: float


def finished(case: str, seed: int) -> RunFolder:
    out, options = Path(_OUT.value), {"dataset": _DATASET.value} | _WITHOUT_DOUBT | _CASES[case]
    if labelled := options.pop("labelled", None):
        options["dataset"], rest = with_labels_for(labelled, _DATASET.value, seed, out)
        options["unlabelled"] = rest if options.get("unlabelled") else None
    if not (folder := RunFolder(out / f"{case}, seed {seed}")).result():
        lct_tf.federate(**options, clients=10, beta=0.1, seed=seed, out=folder.path, progress=False)
    return folder


def draw(rows: list[Row], path: str) -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    titles = "Size of the int8 file (kB)", "Milliseconds an image"
    for column, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        for number, (case, accuracies, *costs) in enumerate(rows):
            marker, colour = "s" if "frozen" in case else "o", f"C{number}"
            axes.plot([costs[column]] * 2, [min(accuracies), max(accuracies)], color=colour)
            mean, label = statistics.mean(accuracies), None if column else case
            axes.scatter(costs[column], mean, color=colour, marker=marker, label=label)
        axes.set(xscale="log", xlabel=title)
        left, right = axes.get_xlim()
        ticks = (step * 10.0**power for power in range(-2, 5) for step in (1, 3))
        axes.set_xticks([tick for tick in ticks if left < tick < right])
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
    panels[0].set_ylabel("Test accuracy in int8")
    panels[0].yaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10]))
    panels[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def main(_: list[str]) -> None:
    runs = {case: [finished(case, seed) for seed in range(_SEEDS.value)] for case in _CHOSEN.value}
    models = [PhoneModel(folders[0].model_file.read_bytes()) for folders in runs.values()]
    times, rows = median_seconds(list(map(inference_job, models)), len(models)), []
    for (case, folders), model, seconds in zip(runs.items(), models, times, strict=True):
        results = [folder.result() or {} for folder in folders]
        size = max(result["int8_bytes"] for result in results) / 1000
        rows.append(row := Row(case, [r["int8_accuracy"] for r in results], size, 1000 * seconds))
        print(
            f"{case}: {statistics.mean(row.accuracies):.2%} "
            f"({', '.join(f'{each:.1%}' for each in row.accuracies)}), in float "
            f"{statistics.mean(r['float_accuracy'] for r in results):.2%}; {size:,.0f} kB, "
            f"{row.milliseconds:.2f} ms, {model.xnnpack_partitions} XNNPACK partitions"
        )
    if _PLOT.value:
        draw(rows, _PLOT.value)


if __name__ == "__main__":
    app.run(main)
