"""Stores the coordinator's certificate authority, and its valid and revoked invitations."""

import dataclasses
import secrets
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from flwr.supercore.primitives.asymmetric import generate_key_pairs, private_key_to_bytes

from lct_tf import files
from lct_tf.backends.sites.invitation import Invitation
from lct_tf.errors import InputError
from lct_tf.settings.sites import Address
from lct_tf.web import certificates

_SUFFIX = ".invitation"


class Keyring:
    """A site is admitted while its invitation lies in the folder, so revoking is moving a file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._revoked = folder / "revoked"
        self._authority_file = folder / "authority.pem"

    def invitation_file(self, site: str) -> Path:
        return self.folder / f"{site}{_SUFFIX}"

    def set_up(self, sites: list[str], address: Address) -> Path:
        """Writes any missing invitations, and returns the server's key and certificate file."""
        with files.writing(self.folder):
            self._revoked.mkdir(parents=True, exist_ok=True)
            self.folder.chmod(0o700)
        if not self._authority_file.exists():
            files.write_bytes(self._authority_file, certificates.certified(), files.PRIVATE)
        authority = certificates.read(self._authority_file)
        for site in sites:
            if (path := self.invitation_file(site)).exists():
                dataclasses.replace(Invitation.read(path), address=str(address)).write(path)
            elif not self._earlier(site):
                self._write_invitation(site, str(address))
        server = certificates.certified(address.host, authority)
        files.write_bytes(path := self.folder / "server.pem", server, files.PRIVATE)
        return path

    def is_admitted(self, site: str) -> bool:
        return self.invitation_file(site).exists()

    def is_revoked(self, site: str) -> bool:
        return not self.is_admitted(site) and bool(self._earlier(site))

    def revoke(self, site: str) -> None:
        if site not in [path.stem for path in self.folder.glob(f"*{_SUFFIX}")]:
            raise InputError(f"{self.folder} holds no invitation for {site!r}.")
        with files.writing(self._revoked):
            self.invitation_file(site).rename(self._revoked / f"{secrets.token_hex(8)}{_SUFFIX}")

    def invite_again(self, site: str) -> Path:
        if not self.is_revoked(site):
            self.revoke(site)
        self._write_invitation(site, self._earlier(site)[-1].address)
        return self.invitation_file(site)

    def holder(self, public_key: bytes) -> tuple[str | None, bool]:
        """Returns the site that was given this key, and whether the key is still valid."""
        for folder in self.folder, self._revoked:
            for invitation in map(Invitation.read, folder.glob(f"*{_SUFFIX}")):
                if invitation.public_key == public_key:
                    return invitation.site, folder == self.folder
        return None, False

    def _earlier(self, site: str) -> list[Invitation]:
        paths = sorted(self._revoked.glob(f"*{_SUFFIX}"), key=lambda path: path.stat().st_mtime)
        return [each for each in map(Invitation.read, paths) if each.site == site]

    def _write_invitation(self, site: str, address: str) -> None:
        _, authority = certificates.read(self._authority_file)
        certificate = authority.public_bytes(serialization.Encoding.PEM).decode()
        key = private_key_to_bytes(generate_key_pairs()[0]).decode()
        Invitation(site, address, certificate, key).write(self.invitation_file(site))
