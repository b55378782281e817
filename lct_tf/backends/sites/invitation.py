"""Defines an invitation: a site's name and key, and the coordinator's address and certificate."""

import dataclasses
import json
import logging
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.supercore.primitives.asymmetric import bytes_to_private_key, public_key_to_bytes

from lct_tf import files
from lct_tf.errors import InputError

_log = logging.getLogger(__name__)

_FORMAT_VERSION = 1
_LARGEST = 2**16


@dataclasses.dataclass(frozen=True)
class Invitation:
    site: str
    address: str
    authority: str  # The certificate that signs the coordinator's.
    key: str

    @property
    def private_key(self) -> ec.EllipticCurvePrivateKey:
        return bytes_to_private_key(self.key.encode())

    @property
    def public_key(self) -> bytes:
        return public_key_to_bytes(self.private_key.public_key())

    def write(self, path: Path) -> None:
        stored = {"format_version": _FORMAT_VERSION} | dataclasses.asdict(self)
        files.write_bytes(path, (json.dumps(stored, indent=2) + "\n").encode(), files.PRIVATE)

    @classmethod
    def read(cls, path: Path) -> "Invitation":
        try:
            with path.open("rb") as file:
                stored = json.loads(file.read(_LARGEST))
            if stored["format_version"] > _FORMAT_VERSION:
                raise InputError(f"{path} is from a newer lct-tf.")
            invitation = cls(*(str(stored[each.name]) for each in dataclasses.fields(cls)))
            x509.load_pem_x509_certificate(invitation.authority.encode())
            if not isinstance(invitation.private_key, ec.EllipticCurvePrivateKey):
                raise ValueError("another kind of key")
            if path.stat().st_mode & 0o077:  # Mail and USB sticks lose a file's permissions.
                _make_private(path)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, KeyError, TypeError, RecursionError, UnsupportedAlgorithm) as error:
            raise InputError(
                f"{path} is not an invitation from lct serve, or is damaged."
            ) from error
        return invitation


def _make_private(path: Path) -> None:
    try:
        path.chmod(files.PRIVATE)
        _log.info("%s holds a key, so it is now readable by its owner alone.", path)
    except OSError:
        _log.warning("%s holds a key, and other users of this computer can read it.", path)
