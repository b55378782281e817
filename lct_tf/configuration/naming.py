"""Names the folders of runs."""

import hashlib
import re
from pathlib import Path

from lct_tf.runs.config import RunConfig


def default_folder(config: RunConfig) -> Path:
    """Names a folder for the data and the given settings, so the same command finds it again."""
    values = config.settings.values()
    chosen = {name: values[name] for name in config.given if name not in config.may_change}
    identity = config.data_fingerprint + config.code_fingerprint, sorted(chosen.items())
    return Path("runs", folder_name(f"{config.dataset_name} {config.model_name}", identity))


def folder_name(title: str, identity: object, digits: int = 6) -> str:
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:digits]
    return re.sub(r"\W+", "-", f"{title} {digest}").strip("-")
