"""Gathers the data for a preset's figure, and draws it."""

from collections.abc import Mapping

import numpy as np

from lct_tf import seeds
from lct_tf.api.reproducing.cost import costs_of
from lct_tf.api.reproducing.trials import Store, Trial
from lct_tf.backends.simulated import running_workers
from lct_tf.configuration.resolving import configure
from lct_tf.configuration.splitting import divide
from lct_tf.data.loading import load_dataset
from lct_tf.federated.job import Job
from lct_tf.federated.plan import global_weights
from lct_tf.federated.worker import Worker
from lct_tf.report import paper_figures
from lct_tf.report.paper_figures import Bubble
from lct_tf.runs.config import RunConfig
from lct_tf.settings import Execution
from lct_tf.settings.grid import Grid

_MAPPED_IMAGES = 2000


def figure(
    grid: Grid, store: Store, configs: Mapping[Trial, RunConfig], execution: Execution
) -> str | None:
    """Returns the preset's figure as SVG, from the cells whose first run is done."""
    kind, title = grid.settings.figure, "SHORT MODE. " * store.wanted.short + grid.settings.title
    firsts = {(cell.row, cell.column): store.trials(cell)[0] for cell in store.cells}
    if kind == "counts":
        counts = {key: _counts(trial) for key, trial in firsts.items() if trial in configs}
        return paper_figures.counts(title, counts)
    done = {key: trial for key, trial in firsts.items() if trial.is_done()}
    if kind is None or not done:
        return None
    if kind == "features":
        names = max((trial.folder.config().class_names for trial in done.values()), key=len)
        maps = {key: _map(trial, execution) for key, trial in done.items()}
        return paper_figures.features(title, maps, names)
    if kind == "rounds":
        return paper_figures.rounds(title, {key: _curve(trial) for key, trial in done.items()})
    best = {(c.row, c.column): max(store.scores(c), default=None) for c in store.cells}
    if kind == "lines":
        return paper_figures.lines(title, best)
    shaped = next(iter(done.values())).folder.config().model_spec
    bubbles = {
        c.row: Bubble(*costs_of(shaped.named(c.model)), best[c.row, c.column], c.paper)
        for c in store.cells
        if best[c.row, c.column] is not None or not store.wanted.short
    }
    return paper_figures.bubbles(title, bubbles)


def _counts(trial: Trial) -> np.ndarray:
    config, dataset = configure(trial.given)
    return divide(dataset, config.settings).partition.class_counts


def _curve(trial: Trial) -> np.ndarray:
    tested = (record for record in trial.folder.metrics.read() if "test_accuracy" in record)
    return np.array([(record["round"], 100 * record["test_accuracy"]) for record in tested])


def _map(trial: Trial, execution: Execution) -> tuple[np.ndarray, np.ndarray]:
    """Returns a t-SNE embedding of some test images' features, and their labels."""
    from sklearn.manifold import TSNE

    config = trial.folder.config()
    dataset = load_dataset(config.settings.data)
    rows = seeds.generator(0, "map").permutation(trial.folder.partition().test)[:_MAPPED_IMAGES]
    weights = global_weights(trial.folder.kept_checkpoint().state)
    with running_workers(config.settings, execution) as runner:
        runner.install(Worker, dataset.image_file, Job(config, []), None)
        [features] = runner.map(Worker.features, [(weights, rows)])
    mapping = TSNE(perplexity=min(30, len(rows) / 4), init="random", random_state=0)
    return mapping.fit_transform(features), dataset.labels[rows]
