"""Coordinates training across real sites or phones, for `lct serve`."""

import contextlib
import dataclasses
import logging
from typing import TYPE_CHECKING, Any

from lct_tf import files, pipeline
from lct_tf.backends.sites import require_flower
from lct_tf.configuration import at_sites, earlier_runs, guarantee
from lct_tf.configuration.agreement import data_terms
from lct_tf.data.names import natural_order
from lct_tf.data.partitions import Partition
from lct_tf.errors import InputError, LctError
from lct_tf.federated.runner import LocalRunner
from lct_tf.options import accept
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.migration.folders import upgraded
from lct_tf.runs.result import Result
from lct_tf.settings import SERVE_OPTIONS, CoordinatorSettings, ExportSettings
from lct_tf.settings.sites import ServerSettings
from lct_tf.stages.export import as_exported
from lct_tf.stages.run import OnRound, Run

if TYPE_CHECKING:
    from lct_tf.backends.sites.client_manager import ClientManager

_log = logging.getLogger(__name__)

_FOR_PHONES = "max_phones", "start_at", "goal", "certificate", "certificate_key"


def serve(*, on_round: OnRound | None = None, **options: Any) -> Result | None:
    """Invites sites or phones, trains with them, exports and reports. Resumes what is in `out`.

    Each option is a flag of `lct serve`. With `revoke` or `invite`, there is no result.
    """
    given = accept(options, SERVE_OPTIONS) | {"on_round": on_round}
    usual = {"out": "runs/phones"} if given.get("phones") else {}
    settings = CoordinatorSettings.pick(usual | given)
    folder = RunFolder(settings.out)
    keys = files.user_path(settings.keys or f"{folder.path.resolve()}-keys")
    if given.get("phones"):
        from lct_tf.api.serving_phones import serve_phones

        return serve_phones(folder, keys, given)
    for name in (name for name in _FOR_PHONES if name in given):
        raise InputError(f"--{name} needs --phones.")
    require_flower()
    from lct_tf.backends.sites.client_manager import ClientManager
    from lct_tf.backends.sites.keyring import Keyring
    from lct_tf.backends.sites.superlink import SuperLink

    keyring = Keyring(keys)
    if settings.revoke:
        keyring.revoke(settings.revoke)
        _log.info("The invitation of %s is revoked.", settings.revoke)
    if settings.invite:
        _log.info("The new invitation is %s.", keyring.invite_again(settings.invite))
    if settings.revoke or settings.invite:
        return None

    names = sorted(settings.site_names(), key=natural_order)
    address, listen = ServerSettings.pick(given).addresses()
    if (settings.quorum or 0) > len(names):
        raise InputError(f"--quorum={settings.quorum} is more than the {len(names)} sites.")
    ExportSettings.pick(given)
    if folder.holds_run():
        standing = [name for name in names if not keyring.is_revoked(name)]
        config = at_sites.resumed(folder, given, standing, keyring.folder)
        names = folder.partition().client_names.tolist()
    else:
        config = at_sites.draft(given, len(names))
    guarantee.check(folder, config)

    link = SuperLink(keyring, names)
    with upgraded(folder), link.listening(address, listen):
        _log.info("Listening at %s. Send each site its own invitation, privately:", listen)
        manager = ClientManager(link, settings, folder.sites_file)
        for site in manager.admitted():
            _log.info("  %s", keyring.invitation_file(site))
        try:
            return _coordinate(folder, config, given, manager)
        except LctError as error:
            manager.tell(f"The run has stopped. {error}")
            raise


def _coordinate(
    folder: RunFolder, config: RunConfig, given: dict[str, Any], manager: "ClientManager"
) -> Result:
    """Trains, exports and hands out the model. For a new run, `config` is only a draft."""
    from lct_tf.backends.sites.backend import Sites
    from lct_tf.backends.sites.handshake import shake_hands

    earlier = earlier_runs.of(folder, config)
    terms = data_terms(config) | earlier_runs.terms(earlier)

    def begin() -> tuple[RunConfig, Partition]:
        took_part = {site: earlier_runs.took_part(earlier, site) for site in manager.link.sites}
        found = shake_hands(manager, config.class_names, terms, took_part)
        manager.link.sites[:] = found.partition.client_names.tolist()
        agreed = at_sites.consented(given, found.partition, found.image_shape, found.withheld)
        agreed = dataclasses.replace(agreed, notes=found.notes, bit_depths=found.bit_depths)
        return agreed, found.partition

    def connect(agreed: RunConfig, partition: Partition) -> Sites:
        with_shape = terms | {"image_shape": agreed.image_shape}
        sites = Sites(runner, folder, manager, partition, with_shape)
        if agreed.settings.aggregation.epsilon and folder.ledger():
            sites.asked_for_sums.update(partition.client_names.tolist())
        # An interrupted run resumes with a quorum. Any other first waits for every site.
        sites.waits_for_all = not folder.checkpoints.rounds() or folder.result_file.exists()
        return sites

    with contextlib.closing(LocalRunner(1)) as runner:
        # If the run is finished, only the sites that missed the model are left to serve.
        is_handed_out = folder.handout_file.exists()
        if is_handed_out and (result := as_exported(folder, config, ExportSettings.pick(given))):
            sites = connect(config, folder.partition())
            sites.handout(Run(folder, config, sites).job).resume()
            return result
        run = pipeline.open_run(folder, config, given, begin, connect)
        earlier_runs.keep(folder, earlier)
        folder.handout_file.unlink(missing_ok=True)
        pipeline.train_model(run)
        return pipeline.finish(run)
