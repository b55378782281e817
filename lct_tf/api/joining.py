"""Taking part in a run as a real site."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any

from lct_tf import files
from lct_tf.api import machinery
from lct_tf.api.reopening import skipped_files
from lct_tf.children import available_cores
from lct_tf.data.loading import announce, load_part, locate, with_stored_dataset
from lct_tf.errors import InputError
from lct_tf.federated.runner import LocalRunner
from lct_tf.options import accept
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import JOIN_OPTIONS, DataSettings, SiteSettings
from lct_tf.settings.sites import Address
from lct_tf.sites import require_flower


def join(invitation: str | os.PathLike[str], **options: Any) -> dict[str, Any]:
    """Trains as the coordinator asks, until the model is here. Options are flags of `lct join`."""
    given = accept(with_stored_dataset(options), JOIN_OPTIONS)
    if "dataset" not in given:
        raise InputError("--dataset is needed: this site's own images.")
    require_flower()
    from lct_tf.sites.first_release import Replay
    from lct_tf.sites.invitation import Invitation
    from lct_tf.sites.site import Site
    from lct_tf.sites.site_data import SiteData
    from lct_tf.sites.supernode import SuperNode

    settings, data = SiteSettings.pick(given), locate(DataSettings.pick(given))
    invited = Invitation.read(files.user_path(invitation))
    node = SuperNode(invited, Address.parse(settings.address or invited.address), settings.patience)
    folder = RunFolder(settings.out or Path("runs", re.sub(r"\W+", "-", f"site {invited.site}")))
    if folder.holds_run():
        raise InputError(f"{folder.path} holds a run of its own. Choose another --out.")
    replay = Replay(data, settings.resplit, skipped_files)
    own = SiteData(data, settings, folder.path, invited.site, replay)
    try:
        announce(load_part(data))
    except InputError:
        if not (folder.path / "state").exists():
            raise
        replay.check_readable(folder.path)  # A run of the first release may still go on with it.
    runner = LocalRunner(1, threads=settings.workers or available_cores())
    with contextlib.closing(runner), folder.locked():
        site = Site(node, settings, own, folder.path, runner, machinery.plan_for_sites)
        result = {"site": invited.site, "alone": None, "federated": None} | site.take_part()
        files.write_json(folder.result_file, result)
    return result | {"folder": str(folder.path), "model_file": str(folder.model_file)}
