"""After the rounds: each client's own model, beside the shared one."""

import logging

from lct_tf.api import machinery
from lct_tf.api.assembly import Run
from lct_tf.report.tables import write_csv
from lct_tf.runs.metrics import MetricsLog

_log = logging.getLogger(__name__)

_COLUMNS = "client", "training_images", "alone", "federated", "personalized"


def personalize(run: Run) -> None:
    """Goes on after the last client that is on record."""
    from lct_tf.federated.holdings import Holdings
    from lct_tf.federated.personal import client_results, settings_alone
    from lct_tf.federated.plan import global_weights

    folder, settings = run.folder, run.config.settings
    if clients := range(len(folder.personal()), len(run.partition.client_names)):
        _log.info("Training alone and fine-tuning at %d clients.", len(clients))
        weights = global_weights(folder.kept_checkpoint().state)
        local = settings_alone(settings)
        model, log = run.config.model_spec.fitted_to(weights), MetricsLog(folder.personal_file)
        machinery.install(
            run.runner, run.dataset, model, machinery.round_plan("direct", local, model)
        )
        holdings, stamp = Holdings(run.partition, settings), folder.personal_stamp()
        log.rewind(stamp["round"])  # Drops a line that a crash cut short.
        start = folder.start_weights()
        for record in client_results(run.runner, holdings, run.dataset, weights, clients, start):
            log.append(record | stamp)
    rows = ([record[name] for name in _COLUMNS] for record in folder.personal())
    write_csv(folder.personal_table, _COLUMNS, rows)
