"""The main job across real sites, as their coordinator."""

import contextlib
import dataclasses
import logging
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lct_tf import files, user_code
from lct_tf.api import machinery
from lct_tf.api.assembly import check_plan, teacher_of
from lct_tf.api.configuration import choices, with_recipe
from lct_tf.api.finishing import calibration, export_and_report
from lct_tf.api.result import Result
from lct_tf.api.training import introduction, resume
from lct_tf.data.names import natural_order
from lct_tf.data.partitions import Partition
from lct_tf.errors import InputError, LctError
from lct_tf.federated.algorithms import check_algorithm_name
from lct_tf.federated.runner import LocalRunner, Runner
from lct_tf.options import accept
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import SERVE_OPTIONS, CoordinatorSettings, Execution, ExportSettings, Settings
from lct_tf.settings.sites import Address
from lct_tf.sites import require_flower
from lct_tf.sites.letters import versions
from lct_tf.trees import Arrays

if TYPE_CHECKING:
    from lct_tf.sites.federation import Sites
    from lct_tf.sites.roll import Roll

_log = logging.getLogger(__name__)


def serve(**options: Any) -> Result | None:
    """Invites the sites, trains with them, exports and reports. Resumes what is in `out`.

    Each option is a flag of `lct serve`. With `revoke` or `invite`, there is no result.
    """
    given = accept(options, SERVE_OPTIONS)
    coordinator = CoordinatorSettings.pick(given)
    require_flower()
    from lct_tf.sites.keyring import Keyring
    from lct_tf.sites.roll import Roll
    from lct_tf.sites.superlink import SuperLink

    folder = RunFolder(coordinator.out)
    keyring = Keyring(files.user_path(coordinator.keys or f"{folder.path.resolve()}-keys"))
    if coordinator.revoke:
        keyring.revoke(coordinator.revoke)
        _log.info("The invitation of %s is revoked.", coordinator.revoke)
    if coordinator.invite:
        _log.info("The new invitation is %s.", keyring.invite_again(coordinator.invite))
    if coordinator.revoke or coordinator.invite:
        return None

    names, address = (
        sorted(coordinator.site_names(), key=natural_order),
        Address.parse(coordinator.address),
    )
    listen = Address.parse(coordinator.listen, "--listen") if coordinator.listen else address
    if (coordinator.quorum or 0) > len(names):
        raise InputError(f"--quorum={coordinator.quorum} is more than the {len(names)} sites.")
    check_algorithm_name(Settings.pick(given).method.algorithm)
    ExportSettings.pick(given)
    if folder.holds_run():
        partition = folder.partition()
        config = _resumed(folder, given, [n for n in names if keyring.is_admitted(n)], partition)
        names = partition.client_names.tolist()
    else:  # With made-up data, so that a slip does not wait for the sites.
        _configured(given, len(names), (32, 32, 3), 1000, 1, None)

    link = SuperLink(keyring, names)
    with folder.locked(), link.listening(address, listen):
        _log.info("Listening at %s. Send each site its own invitation, privately:", listen)
        roll = Roll(link, coordinator, folder.sites_file)
        for site in roll.admitted():
            _log.info("  %s", keyring.invitation_file(site))
        try:
            return _coordinate(folder, config if folder.holds_run() else None, given, roll)
        except LctError as error:
            roll.tell(f"The run has stopped. {error}")
            raise


def _coordinate(
    folder: RunFolder, config: RunConfig | None, given: dict[str, Any], roll: "Roll"
) -> Result:
    from lct_tf.sites.agreement import take_census
    from lct_tf.sites.handout import Handout

    if is_new := config is None:
        settings, class_names = Settings.pick(given), roll.settings.class_names()
        partition, shape = take_census(roll, class_names, _data_terms(settings, class_names))
        roll.link.sites = partition.client_names.tolist()
        sizes = len(partition.train), len(partition.validation)
        config = _configured(given, len(roll.link.sites), shape, *sizes, None)
    else:
        partition = folder.partition()
    assert config
    export, agreement = ExportSettings.pick(given), _agreement(config, partition)
    handout = Handout(folder, roll, agreement)
    if result := None if is_new else _as_finished(folder, config, export):
        handout.resume()
        return result

    with contextlib.closing(LocalRunner(1)) as runner:
        sites = _federation(config, partition, runner, roll, agreement)
        from lct_tf.federated.plan import global_weights
        from lct_tf.federated.rounds import Loop, run_rounds
        from lct_tf.sites.ending import Ending

        def refit(weights: Arrays) -> "Sites":
            plan = machinery.plan_for_sites(config.settings, config.model_spec.fitted_to(weights))
            return dataclasses.replace(sites, plan=plan)

        teacher = teacher_of(config) if config.settings.extra_data.teacher else None
        if is_new:
            folder.create(config, partition)
            _log.info("%s", introduction(folder, config))
        checkpoint = None if is_new else resume(folder, config)
        folder.handout_file.unlink(missing_ok=True)
        sites.prepare(
            roll.quorum() if checkpoint else len(roll.admitted()),
            vars(teacher.config().settings.model) if teacher else {},
            global_weights(teacher.kept_checkpoint().state) if teacher else {},
        )
        run_rounds(sites, checkpoint, Loop(folder, Execution.pick(given), "direct", refit))
        weights = global_weights(folder.kept_checkpoint().state)
        ending = Ending(sites, config, weights, calibration(folder, export))
        result = export_and_report(
            folder, ending.scores(), ending.exporter, export, ending.tally_of
        )
    handout.begin(ending.model)
    return result


def _federation(
    config: RunConfig, partition: Partition, runner: Runner, roll: "Roll", agreement: dict[str, Any]
) -> "Sites":
    plan = machinery.plan_for_sites(config.settings, config.model_spec)
    from lct_tf.federated.worker import Worker
    from lct_tf.sites.federation import Sites

    check_plan(plan, config)
    if plan.traits.is_sequential and config.settings.aggregation.secure_sum:
        raise InputError("--secure_sum cannot go with an algorithm that averages nothing.")
    runner.install(Worker, np.zeros(0), config.model_spec, None)
    return Sites(plan, runner, config.settings, partition, roll, agreement)


def _configured(
    given: dict[str, Any],
    sites: int,
    image_shape: tuple[int, int, int],
    training_images: int,
    validation_images: int,
    earlier: RunConfig | None,
) -> RunConfig:
    # The solved last layer would have sites send sums of their images' features.
    fixed = {"dataset": "sites", "partition": "natural", "clients": sites, "solve_head": False}
    given, chosen = choices(given, earlier)
    settings = Settings.pick(chosen | fixed)
    draft = RunConfig(
        settings,
        given=tuple(name for name in settings.values() if name in given),
        dataset_name=f"{sites} sites",
        data_fingerprint=earlier.data_fingerprint if earlier else secrets.token_hex(16),
        image_shape=image_shape,
        class_names=tuple(CoordinatorSettings.pick(given).class_names()),
        skipped=0,
        training_images=training_images,
        at_sites=True,
    )
    return with_recipe(draft, chosen | fixed, validation_images, earlier)


def _resumed(
    folder: RunFolder, given: dict[str, Any], admitted: list[str], partition: Partition
) -> RunConfig:
    earlier, names = folder.config(), partition.client_names.tolist()
    if not earlier.at_sites:
        raise InputError(f"{folder.path} holds a simulated run. Choose another --out.")
    sizes = len(partition.train), len(partition.validation)
    config = _configured(given, len(names), earlier.image_shape, *sizes, earlier)
    changes = earlier.changes_to(config)
    if config.class_names != earlier.class_names:
        changes.append(f"--classes was {','.join(earlier.class_names)}")
    if not set(admitted) <= set(names) <= set(CoordinatorSettings.pick(given).site_names()):
        changes.append(f"--sites was {','.join(names)}")
    if changes:
        raise InputError(
            f"{folder.path} holds a different run: {'; '.join(changes)}. Choose another --out."
        )
    return config


def _as_finished(folder: RunFolder, config: RunConfig, export: ExportSettings) -> Result | None:
    """The result, if only sites that missed the model are left to serve."""
    stored, exports = folder.result(), folder.exports()
    is_done = stored and stored["rounds"] == config.settings.method.rounds
    is_same = export.formats <= exports.keys() and calibration(folder, export) == calibration(
        folder, ExportSettings()
    )
    if stored and is_done and is_same and folder.handout_file.exists():
        return Result(folder=folder.path, **stored)
    return None


def _data_terms(settings: Settings, class_names: Any) -> dict[str, Any]:
    asked = "image_size", "test_fraction", "validation_fraction", "seed"
    values = {name: settings.values()[name] for name in asked}
    return values | {"classes": list(class_names), "versions": versions()}


def _agreement(config: RunConfig, partition: Partition) -> dict[str, Any]:
    """The run as sites get to know it, without paths of this computer."""
    stored, settings = config.to_json(), config.settings
    named = {flag: stored["settings"][flag] for flag in user_code.FLAGS}
    teacher = settings.extra_data.teacher
    stored["settings"] |= {flag: user_code.short(name) for flag, name in named.items()}
    stored["settings"]["teacher"] = teacher and Path(teacher).name
    return {
        "config": stored,
        "data": _data_terms(settings, config.class_names),
        "class_shares": partition.class_shares.tolist(),
        "code": {user_code.short(name): user_code.fingerprint([name]) for name in named.values()},
    }
