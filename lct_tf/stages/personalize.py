"""Compares each client's own and fine-tuned models with the shared one, after the rounds."""

import logging

from lct_tf import files
from lct_tf.federated.compilation import round_plan
from lct_tf.federated.plan import global_weights
from lct_tf.federated.tasks.personalize import MODELS, TASK, local_job
from lct_tf.report.tables import write_csv
from lct_tf.runs.metrics import MetricsLog
from lct_tf.stages.run import Run

_log = logging.getLogger(__name__)

_COLUMNS = "client", "training_images", *MODELS


def personalize(run: Run) -> None:
    """Scores the clients that have no record yet, and writes the table of all."""
    folder, partition = run.folder, run.backend.partition
    if not run.config.settings.scoring.personalize:
        return
    names, done = partition.client_names.tolist(), {each["client"] for each in folder.personal()}
    if clients := [client for client, name in enumerate(names) if name not in done]:
        _log.info("Training alone and fine-tuning at %d clients.", len(clients))
        weights = global_weights(folder.kept_checkpoint().state)
        job = local_job(run.job.fitted_to(weights))
        run.backend.load(job, round_plan("direct", job))
        log, stamp = MetricsLog(folder.personal_file), folder.personal_stamp()
        log.rewind(stamp["round"])  # Drops a line that a crash cut short.
        inputs = {"weights": weights, "start": folder.start_weights()}
        for client, answer in run.backend.gather(TASK, inputs, clients, needed=0):
            scores = answer["accuracies"].tolist() if answer["has_images"] else [None] * len(MODELS)
            row = names[client], int(partition.client_sizes[client]), *scores
            log.append(dict(zip(_COLUMNS, row, strict=True)) | stamp)
    rows = ([record[name] for name in _COLUMNS] for record in folder.personal())
    write_csv(folder.personal_table, _COLUMNS, rows, files.SHARED)
