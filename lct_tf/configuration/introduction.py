"""Logs the first lines of a run, which name its model and its algorithm, and say why."""

import logging

import numpy as np

from lct_tf import user_code
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings.compatibility import without_effect

_log = logging.getLogger(__name__)


def introduce(folder: RunFolder, config: RunConfig, client_sizes: np.ndarray) -> None:
    settings = config.settings
    data = f"{config.training_images:,} training images of {config.dataset_name}"
    if not (settings.is_central or config.on_phones):
        data += f" at {settings.partition.clients:,} clients ({settings.partition.partition})"
    _log.info("%s: %s on %s.", folder.path, config.model_name, data)
    _log.info("%s, %s.", _method(config), _reason(config))
    if not settings.method.only_solves:
        _log.info("%s.", _length(config, client_sizes))
    if config.advice:
        _log.info("%s", config.advice)
    for warning in without_effect(settings, config.given):
        _log.warning("%s", warning)


def _method(config: RunConfig) -> str:
    settings, training = config.settings, config.settings.training
    optimizer = f"{training.optimizer} at {settings.schedule.learning_rate:g}"
    if settings.method.only_solves:
        return "One round, which solves the last layer"
    if settings.is_central:
        return f"Central training with {optimizer.replace('muon', 'Muon')}"
    if settings.method.algorithm == "muon":
        return f"Muon at the server at {training.server_learning_rate:g}"
    where = "at the server" if settings.method.sends_gradients else "in the clients' local steps"
    return f"{user_code.short(settings.method.algorithm)} with {optimizer} {where}"


def _reason(config: RunConfig) -> str:
    settings, recipe = config.settings, config.settings.method.recipe
    chosen_by = "optimizer" if settings.is_central else "algorithm"
    if chosen_by in config.given:
        return f"as --{chosen_by} asks"
    if recipe == "photos" and "recipe" not in config.given:
        if {"start", "model", "backbone"} & set(config.given):
            return "by the recipe photos, since the model has a backbone"
        return "by the recipe photos, since these are photographs (--recipe=fast is the other way)"
    if recipe.startswith("fast") and config.architecture:
        return "since a pre-trained checkpoint needs small local steps"
    updates = " for an update" * bool(settings.start.start)
    return f"by the {'' if 'recipe' in config.given else 'default '}recipe {recipe}{updates}"


def _length(config: RunConfig, client_sizes: np.ndarray) -> str:
    settings, method = config.settings, config.settings.method
    share = sum(method.cohort_sizes) / 2 / (settings.partition.clients or 1)
    drawn = np.ceil(method.local_fraction * client_sizes).sum()
    a_round = drawn * share * settings.training.local_epochs
    total = f"about {a_round * (method.training_rounds - method.solve_first):,.0f} examples in all"
    if settings.is_central:
        return f"{method.rounds} epochs in batches of {settings.training.batch_size}, {total}"
    return f"{method.rounds} rounds of {method.clients_per_round} clients, {total}"
