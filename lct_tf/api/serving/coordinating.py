"""A run at real sites from its census to its handout, or whatever part of that is left."""

import contextlib
import dataclasses
import logging
from typing import TYPE_CHECKING, Any

import numpy as np

from lct_tf import files, quiet
from lct_tf.api import machinery
from lct_tf.api.assembly import check_plan
from lct_tf.api.finishing import calibration, export_and_report
from lct_tf.api.result import Result
from lct_tf.api.serving import configuring, earlier_runs
from lct_tf.api.starting import first_weights
from lct_tf.api.teaching import check_fit
from lct_tf.api.training import introduction, resume
from lct_tf.data.partitions import Partition
from lct_tf.errors import InputError
from lct_tf.federated.runner import LocalRunner, Runner
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import Execution, ExportSettings
from lct_tf.sites.agreement import take_census
from lct_tf.sites.handout import Handout
from lct_tf.sites.roll import Roll
from lct_tf.trees import Arrays, flatten

if TYPE_CHECKING:
    from lct_tf.sites.ending import Ending
    from lct_tf.sites.federation import Sites

_log = logging.getLogger(__name__)


def coordinate(folder: RunFolder, config: RunConfig, given: dict[str, Any], roll: Roll) -> Result:
    """For a new run, `config` is a draft."""
    earlier = earlier_runs.of(folder, config)
    if folder.holds_run():
        partition = folder.partition()
    else:
        took_part = {site: earlier_runs.took_part(earlier, site) for site in roll.link.sites}
        terms = configuring.data_terms(config) | earlier_runs.terms(earlier)
        partition, shape, notes = take_census(roll, config.class_names, terms, took_part)
        roll.link.sites[:] = partition.client_names.tolist()
        config = dataclasses.replace(configuring.configured(given, partition, shape), notes=notes)
    export = ExportSettings.pick(given)
    handout = Handout(folder, roll, _agreement(config, partition, earlier))
    if result := _as_finished(folder, config, export):
        handout.resume()
        return result
    with contextlib.closing(LocalRunner(1)) as runner:
        quiet.import_tensorflow()
        from lct_tf.federated.plan import global_weights
        from lct_tf.sites.ending import Ending

        sites = _train(folder, config, partition, earlier, runner, roll, Execution.pick(given))
        weights = global_weights(folder.kept_checkpoint().state)
        ending = Ending(sites, config, weights, calibration(folder, export))
        result = _report(folder, ending, export)
    handout.begin(ending.model | flatten({"start": folder.start_weights() or {}}))
    return result


def _train(
    folder: RunFolder,
    config: RunConfig,
    partition: Partition,
    earlier: earlier_runs.Lineage,
    runner: Runner,
    roll: Roll,
    execution: Execution,
) -> "Sites":
    from lct_tf.federated.plan import global_weights
    from lct_tf.federated.rounds import Loop, run_rounds
    from lct_tf.federated.worker import Worker
    from lct_tf.sites.federation import Sites

    def sites_for(weights: Arrays | None) -> Sites:
        model = config.model_spec.fitted_to(weights) if weights else config.model_spec
        plan = machinery.plan_for_sites(config.settings, model)
        agreement = _agreement(config, partition, earlier)
        return Sites(plan, runner, config.settings, partition, roll, agreement)

    is_new, settings = not folder.holds_run(), config.settings
    checkpoint = None if is_new else resume(folder, config)
    runner.install(Worker, np.zeros(0), config.model_spec, None)
    weights = global_weights(checkpoint.state) if checkpoint else None
    if config.starts_trained and not weights:
        weights = first_weights(config, partition, runner)
    sites = sites_for(weights if config.starts_trained else None)
    check_plan(sites.plan, config)
    if sites.plan.traits.is_sequential and settings.aggregation.secure_sum:
        raise InputError("--secure_sum cannot go with an algorithm that averages nothing.")
    lesson: tuple[dict[str, Any], Arrays] = {}, {}
    if settings.extra_data.teacher:
        check_fit(teacher := RunFolder(settings.extra_data.teacher), config)
        lesson = (
            configuring.teacher_terms(teacher.config()),
            global_weights(teacher.kept_checkpoint().state),
        )
    if is_new:
        folder.create(config, partition)
        _log.info("%s", introduction(folder, config))
    earlier_runs.keep(folder, earlier)
    if weights and not checkpoint:
        files.write_arrays(folder.start_file, weights)
    # A run that was cut short goes on with a quorum. Any other should not pass anyone over.
    sites.prepare(*lesson, waits_for_all=not checkpoint or folder.result_file.exists())
    folder.handout_file.unlink(missing_ok=True)
    run_rounds(
        sites, checkpoint or sites.start(weights), Loop(folder, execution, "direct", sites_for)
    )
    return sites


def _agreement(
    config: RunConfig, partition: Partition, earlier: earlier_runs.Lineage
) -> dict[str, Any]:
    terms = configuring.data_terms(config) | earlier_runs.terms(earlier)
    return configuring.agreement(config, partition, terms)


def _report(folder: RunFolder, ending: "Ending", export: ExportSettings) -> Result:
    from lct_tf.sites.ending import ScoresOutdated

    while True:  # Each further pass has fewer sites.
        with contextlib.suppress(ScoresOutdated):
            scores = ending.scores()
            return export_and_report(folder, scores, ending.exporter, export, ending.tally_of)


def _as_finished(folder: RunFolder, config: RunConfig, export: ExportSettings) -> Result | None:
    """The result, if only sites that missed the model are left to serve."""
    if not (folder.handout_file.exists() and (stored := folder.result())):
        return None
    is_as_asked = (
        config.settings == folder.config().settings
        and export.formats <= folder.exports().keys()
        and calibration(folder, export) == calibration(folder, ExportSettings())
    )
    return Result(folder=folder.path, **stored) if is_as_asked else None
