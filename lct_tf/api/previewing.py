"""Serves a page on which a phone tries a run's model in its browser."""

import hashlib
import logging
import os
import secrets
import threading
from typing import Any

from lct_tf import files
from lct_tf.api.model_file import read_model_file
from lct_tf.errors import InputError
from lct_tf.export.labels import read_rule
from lct_tf.files import reading
from lct_tf.options import accept
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import PREVIEW_OPTIONS
from lct_tf.settings.sites import ServerSettings

_log = logging.getLogger(__name__)


def preview(run: str | os.PathLike[str], **options: Any) -> None:
    """Serves a page that runs the model, until Ctrl-C. Each option is a flag of `lct preview`."""
    from lct_tf.web import preview as routes
    from lct_tf.web.server import Server

    settings, folder = ServerSettings.pick(accept(options, PREVIEW_OPTIONS)), RunFolder(run)
    if not folder.model_file.exists():
        raise InputError(
            f"{folder.path} has no {folder.model_file.name}. Give the folder of a finished run."
        )
    content, model, class_names, preparation = read_model_file(folder.model_file)
    with reading(golden_file := folder.golden_file("int8")):
        golden = golden_file.read_bytes()
    description = {
        "run": hashlib.sha256(content).hexdigest()[:16],
        "title": folder.path.resolve().name,
        "classes": class_names,
        "image_size": model.image_size,
        "preparation": preparation._asdict(),
        "model": {"untrained_classes": (read_rule(content) or {}).get("untrained_classes", [])},
    }
    server = Server(settings, files.cache_folder("certificates") / "preview.pem")
    invitation = secrets.token_hex(16)
    with server.serving(routes.routes(invitation, description, content, golden)):
        server.announce(invitation)
        try:
            _log.info("Ctrl-C stops the preview.")
            threading.Event().wait()
        except KeyboardInterrupt:
            return
