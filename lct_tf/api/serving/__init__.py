"""The main job across real sites, as their coordinator."""

import logging
from typing import Any

from lct_tf import files
from lct_tf.api.result import Result
from lct_tf.api.serving import configuring
from lct_tf.data.names import natural_order
from lct_tf.errors import InputError, LctError
from lct_tf.options import accept
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import SERVE_OPTIONS, CoordinatorSettings, ExportSettings
from lct_tf.settings.sites import Address
from lct_tf.sites import require_flower

_log = logging.getLogger(__name__)


def serve(**options: Any) -> Result | None:
    """Invites the sites, trains with them, exports and reports. Resumes what is in `out`.

    Each option is a flag of `lct serve`. With `revoke` or `invite`, there is no result.
    """
    given = accept(options, SERVE_OPTIONS)
    settings = CoordinatorSettings.pick(given)
    require_flower()
    from lct_tf.api.serving.coordinating import coordinate
    from lct_tf.sites.keyring import Keyring
    from lct_tf.sites.roll import Roll
    from lct_tf.sites.superlink import SuperLink

    folder = RunFolder(settings.out)
    keyring = Keyring(files.user_path(settings.keys or f"{folder.path.resolve()}-keys"))
    if settings.revoke:
        keyring.revoke(settings.revoke)
        _log.info("The invitation of %s is revoked.", settings.revoke)
    if settings.invite:
        _log.info("The new invitation is %s.", keyring.invite_again(settings.invite))
    if settings.revoke or settings.invite:
        return None

    names, address = (
        sorted(settings.site_names(), key=natural_order),
        Address.parse(settings.address),
    )
    listen = Address.parse(settings.listen, "--listen") if settings.listen else address
    if (settings.quorum or 0) > len(names):
        raise InputError(f"--quorum={settings.quorum} is more than the {len(names)} sites.")
    ExportSettings.pick(given)
    if folder.holds_run():
        standing = [name for name in names if not keyring.is_revoked(name)]
        config = configuring.resumed(folder, given, standing, keyring.folder)
        names = folder.partition().client_names.tolist()
    else:
        config = configuring.draft(given, len(names))

    link = SuperLink(keyring, names)
    with folder.locked(), link.listening(address, listen):
        _log.info("Listening at %s. Send each site its own invitation, privately:", listen)
        roll = Roll(link, settings, folder.sites_file)
        for site in roll.admitted():
            _log.info("  %s", keyring.invitation_file(site))
        try:
            return coordinate(folder, config, given, roll)
        except LctError as error:
            roll.tell(f"The run has stopped. {error}")
            raise
