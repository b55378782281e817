"""Exports or reports again from an existing run folder."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from lct_tf.api.evaluating import report_at_site
from lct_tf.backends.simulated import Simulated, running_workers
from lct_tf.configuration import reopening
from lct_tf.configuration.naming import folder_name
from lct_tf.data.loading import with_stored_dataset
from lct_tf.errors import InputError
from lct_tf.options import accept
from lct_tf.pipeline import export
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.migration.folders import upgrade_if_idle, upgraded
from lct_tf.runs.result import Result
from lct_tf.settings import EXPORT_OPTIONS, Execution, ExportSettings, MovedData
from lct_tf.stages.checked_files import calibration
from lct_tf.stages.rule_options import rule_options
from lct_tf.stages.run import Run
from lct_tf.stages.score_personal import personal_plan, recalled


def export_run(run: str | os.PathLike[str], **options: Any) -> Result:
    """Exports and checks the run's model. Each option is a flag of `lct export`."""
    given = accept(with_stored_dataset(options), EXPORT_OPTIONS)
    folder, execution, wanted = RunFolder(run), Execution.pick(given), ExportSettings.pick(given)
    config = folder.config().scored_with(given)
    with upgraded(folder):
        folder.kept_checkpoint()
        dataset = reopening.data_of(folder, MovedData.pick(given))
        reopening.record(folder, dataset)
        with running_workers(config.settings, execution) as runner:
            backend = Simulated(runner, folder, dataset, folder.partition())
            again = Run(folder, config, backend, export=wanted)
            own = _export_personal(again, backend, given["client"]) if "client" in given else None
            return dataclasses.replace(export(again), personal_model=own)


def _export_personal(run: Run, backend: Simulated, name: str) -> dict[str, Any]:
    names, run.checkpoint = backend.partition.client_names.tolist(), run.folder.kept_checkpoint()
    if name not in names:
        raise InputError(f"The run has no client {name!r}. Its first is {names[0]!r}.")
    if not (plan := personal_plan(run)):
        raise InputError("--client needs a run of a personalized algorithm, such as fedper.")
    backend.load(run.job.fitted_to(run.latest_weights), plan)
    inputs = {"weights": run.latest_weights, "max_int8_drop": run.export.max_int8_drop}
    inputs["calibration"] = calibration(run.folder, run.export)
    inputs["rule"] = rule_options(run.folder, run.export)
    client, out = names.index(name), run.folder.personal_folder / folder_name(name, name)
    return backend.export_personal(client, {**inputs, **recalled(run, client)}, out)


def report_run(run: str | os.PathLike[str]) -> Path:
    """Writes the run's `report.html` again, and returns its path."""
    from lct_tf.report.page import write_report

    upgrade_if_idle(folder := RunFolder(run))
    if folder.site_model_file.exists():
        report_at_site(folder)
        return folder.report_file
    return write_report(folder)
