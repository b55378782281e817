"""Accuracy against latency of runs' exported models, all timed in turns on one thread.

    python -m benchmarks.phone_speed --plot=phone.png RUN...

Each run needs `lct export --format=integer,float32` first.
"""

from typing import NamedTuple

from absl import app, flags
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter, ScalarFormatter

from lct_tf.export.interpreter import PhoneModel
from lct_tf.export.timing import inference_job, median_seconds
from lct_tf.runs.folder import RunFolder

_PLOT = flags.DEFINE_string("plot", None, "An image file to draw into.")
_SECONDS = flags.DEFINE_float("seconds", 10, "For all models together.")

_MARKERS = {"float32": "o", "int8": "s", "integer": "^"}
_TICKS = (20, 30, 50, 70, 100, 200, 300, 500, 1000, 2000)


class Point(NamedTuple):
    model: str
    form: str
    microseconds: float
    accuracy: float


def draw(points: list[Point], title: str, path: str) -> None:
    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for number, model in enumerate(dict.fromkeys(point.model for point in points)):
        own = sorted(
            (each for each in points if each.model == model), key=lambda each: each.microseconds
        )
        *_, latencies, accuracies = zip(*own, strict=True)
        axes.plot(latencies, accuracies, color=f"C{number}", linewidth=1, label=model)
        for point in own:
            axes.scatter(*point[2:], color=f"C{number}", marker=_MARKERS[point.form])
    for form, marker in _MARKERS.items():
        axes.scatter([], [], color="grey", marker=marker, label=form)
    axes.set(title=title, xscale="log", xlabel="Microseconds an image", ylabel="Test accuracy")
    left, right = axes.get_xlim()
    axes.set_xticks([tick for tick in _TICKS if left < tick < right])
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def main(arguments: list[str]) -> None:
    folders = [RunFolder(path) for path in arguments[1:]]
    cases = [(folder, form) for folder in folders for form in _MARKERS]
    models = [PhoneModel(folder.exported_file(form).read_bytes()) for folder, form in cases]
    times = median_seconds([inference_job(model) for model in models], _SECONDS.value)
    points = []
    for (folder, form), model, seconds in zip(cases, models, times, strict=True):
        name, figures = folder.config().model_name, folder.exports()[form]
        points.append(Point(name, form, seconds * 1e6, figures["accuracy"]))
        print(
            f"{name} {form}: {seconds * 1e6:.0f} us, {figures['accuracy']:.2%}, "
            f"{figures['bytes'] / 1000:.0f} kB, {model.xnnpack_partitions} partitions"
        )
    if _PLOT.value:
        draw(points, folders[0].config().dataset_name, _PLOT.value)


if __name__ == "__main__":
    app.run(main)
