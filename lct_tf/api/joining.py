"""Takes part in a coordinator's run as a real site."""

import contextlib
import logging
import os
import re
from pathlib import Path
from typing import Any

from lct_tf import files
from lct_tf.api.evaluating import report_at_site
from lct_tf.backends.sites import require_flower
from lct_tf.data.loading import announce, load_part, locate, with_stored_dataset
from lct_tf.data.unlabelled import list_unlabelled
from lct_tf.errors import InputError
from lct_tf.federated.runner import LocalRunner
from lct_tf.options import accept
from lct_tf.process_pool import available_cores
from lct_tf.runs import local
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.migration.folders import upgraded
from lct_tf.settings import JOIN_OPTIONS, DataSettings, SiteSettings
from lct_tf.settings.sites import Address

_log = logging.getLogger(__name__)


def join(invitation: str | os.PathLike[str], **options: Any) -> dict[str, Any]:
    """Trains as the coordinator asks, until the model arrives. Options are `lct join` flags."""
    given = accept(with_stored_dataset(options), JOIN_OPTIONS)
    if "dataset" not in given:
        raise InputError("--dataset is needed: this site's own images.")
    require_flower()
    from lct_tf.backends.sites.invitation import Invitation
    from lct_tf.backends.sites.site import Site
    from lct_tf.backends.sites.site_data import SiteData
    from lct_tf.backends.sites.supernode import SuperNode

    settings, data = SiteSettings.pick(given), locate(DataSettings.pick(given))
    if settings.unlabelled:
        list_unlabelled(settings.unlabelled)
    invited = Invitation.read(files.user_path(invitation))
    node = SuperNode(invited, Address.parse(settings.address or invited.address), settings.patience)
    folder = RunFolder(settings.out or Path("runs", re.sub(r"\W+", "-", f"site {invited.site}")))
    if folder.holds_run():
        raise InputError(f"{folder.path} holds a run of its own. Choose another --out.")
    own = SiteData(data, settings, folder.path, invited.site)
    try:
        announce(load_part(data))
    except InputError:
        if not (os.path.exists(data.dataset) and (folder.path / "state").exists()):
            raise  # A run that is under way can still find its images by its stored table.
    runner = LocalRunner(1, threads=settings.workers or available_cores())
    with contextlib.closing(runner), upgraded(folder):
        site = Site(node, settings, own, folder.path, runner)
        result: dict[str, Any] = {"site": invited.site, "alone": None, "federated": None}
        result |= site.take_part()
        warnings = local.store_warnings(folder.local_folder, result["warnings"])
        files.write_json(folder.result_file, result | {"warnings": warnings}, mode=files.SHARED)
        try:
            report_at_site(folder, runner)
        except InputError as error:  # The model has been saved, so this is not fatal.
            _log.warning("This site's report was not written. %s", error)
    return result | {"folder": str(folder.path), "model_file": str(folder.model_file)}
