"""Stores the coordinator's secrets: the invitation, its page's path, and the key for tokens."""

import hmac
import json
import secrets
from pathlib import Path

from lct_tf import files

_NAMES = "invitation", "coordinator", "tokens"


class Keys:
    def __init__(self, folder: Path) -> None:
        with files.writing(folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        self.certificate_file, self._file = folder / "phones.pem", folder / "phone_secrets.json"
        if not self._file.exists():
            self._save({name: secrets.token_hex(16) for name in _NAMES})
        with files.reading_ours(self._file):
            stored = json.loads(self._file.read_bytes())
            self._secrets = {name: str(stored[name]) for name in _NAMES}

    @property
    def invitation(self) -> str:
        return self._secrets["invitation"]

    @property
    def coordinator(self) -> str:
        return self._secrets["coordinator"]

    def replace_invitation(self) -> None:
        self._save(self._secrets | {"invitation": secrets.token_hex(16)})

    def token(self, run: str, nonce: str) -> str:
        """Derives a phone's token, so that a retry after a lost reply gets the same one."""
        key, message = self._secrets["tokens"].encode(), f"{run} {nonce}".encode()
        return hmac.new(key, message, "sha256").hexdigest()

    def _save(self, values: dict[str, str]) -> None:
        files.write_bytes(self._file, json.dumps(values).encode(), files.PRIVATE)
        self._secrets = values
