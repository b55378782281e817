"""Gathering what a preset's figure shows."""

from collections.abc import Mapping

import numpy as np

from lct_tf import seeds
from lct_tf.api import machinery
from lct_tf.api.configuration import configure
from lct_tf.api.data import divide
from lct_tf.api.reproducing.cost import costs_of
from lct_tf.api.reproducing.trials import Store, Trial
from lct_tf.report import paper_figures
from lct_tf.report.paper_figures import Bubble, Panels
from lct_tf.runs.config import RunConfig
from lct_tf.settings import Execution
from lct_tf.settings.grid import Cell, Grid

_MAPPED_IMAGES = 2000


def figure(
    grid: Grid, store: Store, configs: Mapping[Trial, RunConfig], execution: Execution
) -> str | None:
    """As SVG. Those that need the data show the chosen cells, and the others all that are done."""
    kind, title = grid.settings.figure, "SHORT MODE. " * store.wanted.short + grid.settings.title
    firsts = [(cell, store.trials(cell)[0]) for cell in store.cells]
    chosen = [(cell, trial) for cell, trial in firsts if trial in configs]
    if kind == "counts":
        return paper_figures.counts(title, {(c.row, c.column): _counts(t) for c, t in chosen})
    done = [(cell, trial) for cell, trial in firsts if trial.is_done()]
    if kind is None or not done:
        return None
    if kind == "features":
        maps = {(c.row, c.column): _map(t, execution) for c, t in chosen if t.is_done()}
        names = {cell.column: configs[trial].class_names for cell, trial in chosen}
        return paper_figures.features(title, maps, max(names.values(), key=len)) if maps else None
    if kind == "rounds":
        return paper_figures.rounds(title, {(c.row, c.column): _curve(t) for c, t in done})
    if kind == "lines":
        best: Panels[float | None] = {(c.row, c.column): _best(store, c) for c, _ in firsts}
        return paper_figures.lines(title, best)
    bubbles = {}
    for cell, trial in chosen:
        model = configs[trial].model_spec
        bubbles[cell.row] = Bubble(*costs_of(model), _best(store, cell), cell.paper)
    return paper_figures.bubbles(title, bubbles)


def _best(store: Store, cell: Cell) -> float | None:
    return max((t.score(cell.score) for t in store.trials(cell) if t.is_done()), default=None)


def _counts(trial: Trial) -> np.ndarray:
    config, dataset = configure(trial.given)
    return divide(dataset, config.settings)[1].class_counts


def _curve(trial: Trial) -> np.ndarray:
    tested = (record for record in trial.folder.metrics.read() if "test_accuracy" in record)
    return np.array([(record["round"], 100 * record["test_accuracy"]) for record in tested])


def _map(trial: Trial, execution: Execution) -> tuple[np.ndarray, np.ndarray]:
    """The t-SNE places of what enters the last layer for some test images, and their labels."""
    from sklearn.manifold import TSNE

    config, dataset = configure(trial.given)
    rows = seeds.generator(0, "map").permutation(trial.folder.partition().test)[:_MAPPED_IMAGES]
    with machinery.running_workers(config, dataset, execution) as runner:
        from lct_tf.federated import evaluation
        from lct_tf.federated.plan import global_weights

        weights = global_weights(trial.folder.kept_checkpoint().state)
        features = evaluation.features(runner, weights, rows)
    mapping = TSNE(perplexity=min(30, len(rows) / 4), init="random", random_state=0)
    return mapping.fit_transform(features), dataset.labels[rows]
