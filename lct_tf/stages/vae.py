"""Trains the VAE that tops clients up, by federated averaging before the run's own rounds."""

import dataclasses
import logging

import numpy as np

from lct_tf import files, quiet, seeds, trees
from lct_tf.models.registry import VAE
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import Settings
from lct_tf.stages.run import Run
from lct_tf.stages.train import train

_log = logging.getLogger(__name__)

_SETTINGS = {"model": VAE, "algorithm": VAE, "optimizer": "adam", "learning_rate": 0.003}
_INHERITED = "seed", "clients", "clients_per_round", "local_epochs"
_SHOWN_CLASSES, _SHOWN_SAMPLES = 20, 4


def train_vae(run: Run) -> None:
    main = run.config.settings
    if not (main.extra_data.top_up and run.has_training_left):
        return
    own = {"rounds": main.extra_data.vae_rounds, "batch_size": 32, "compression_bits": 0}
    inherited = {name: main.values()[name] for name in _INHERITED} | vars(main.aggregation)
    config = dataclasses.replace(
        run.config, settings=Settings.pick(inherited | _SETTINGS | own), architecture=""
    )
    with (folder := RunFolder(files.private_folder(run.folder.vae_folder))).locked():
        if (vae := run.helper(folder, config)).has_training_left:
            _log.info("Training the VAE for %d rounds.", main.extra_data.vae_rounds)
        train(vae)
        files.make_private(folder.path)  # Its weights draw likenesses of the clients' images.
    weights = trees.branch(vae.latest_weights, "trainable")
    decoder = {name: each for name, each in weights.items() if name.startswith("decoder_")}
    run.decoder = trees.flatten({"frozen": decoder})  # So that a site gets it only once.
    _save_samples(run, decoder)


def _save_samples(run: Run, decoder: trees.Arrays) -> None:
    quiet.import_tensorflow()
    from lct_tf.models.vae import generate

    labels = np.flatnonzero(run.job.class_shares)[:_SHOWN_CLASSES]
    random = seeds.generator(run.config.settings.method.seed, "samples")
    flat = generate(decoder, labels.repeat(_SHOWN_SAMPLES), random)
    images = flat.reshape(len(labels), _SHOWN_SAMPLES, *run.config.image_shape)
    files.write_arrays(run.folder.samples_file, {"images": images, "labels": labels})
