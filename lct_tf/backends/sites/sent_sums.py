"""Keeps the noisy sums that a site has sent under `--epsilon`, so that it draws noise once."""

import contextlib
import os
import urllib.parse
from pathlib import Path

from lct_tf import files
from lct_tf.backends.sites.memory import HELD
from lct_tf.errors import RunError
from lct_tf.runs.client_store import ClientStore
from lct_tf.trees import Arrays

_ANSWERS = "direction", "regression"


class SentSums:
    """Stores the sums in the site's folder, and again in the user's lasting state folder."""

    def __init__(self, folder: Path, site: str, run: str) -> None:
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        name = f"{run}-{urllib.parse.quote(site, safe='')}"
        self._own = ClientStore(folder / "state" / run)
        self._lasting = ClientStore(state / "lct-tf" / "sites" / name)

    def are_known(self) -> bool:
        """Tells whether either folder has a record of this run, and so of all that was sent."""
        return os.path.exists(self._lasting.folder) or (self._own.folder / HELD).exists()

    def begin(self) -> None:
        """Copies the stored sums, so that both folders hold all of them."""
        with contextlib.suppress(RunError):  # Without it, only a site with a new --out refuses.
            files.private_folder(self._lasting.folder)
        for name in _ANSWERS:
            self.keep(name, self.recall(name))

    def recall(self, name: str) -> Arrays:
        stores = (each for each in self._stores() if each.holds(name))
        return next((each.recall({"recall": [name]}) for each in stores), {})

    def keep(self, name: str, sums: Arrays) -> None:
        for store in self._stores():
            if sums and not store.holds(name):
                store.write(name, sums)

    def _stores(self) -> list[ClientStore]:
        return [self._lasting, self._own] if os.path.exists(self._lasting.folder) else [self._own]
