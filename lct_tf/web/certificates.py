"""Makes X.509 certificates, within Apple's rules for servers."""

import datetime
import hashlib
import ipaddress
import secrets
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lct_tf import files
from lct_tf.errors import InputError

Key = ec.EllipticCurvePrivateKey
Signed = tuple[Key, x509.Certificate]

_DAY = datetime.timedelta(days=1)
_AUTHORITY_DAYS, _SERVER_DAYS = 3650, 800  # Apple refuses a server certificate of over 825 days.
_RENEWAL_DAYS = 30


def certified(
    host: str | None = None, authority: Signed | None = None, key: Key | None = None
) -> bytes:
    """Returns a key and its certificate as PEM: for the server at `host`, or for an authority."""
    key = key or ec.generate_private_key(ec.SECP384R1())
    title = f"lct-tf {'coordinator' if host else 'authority'} {secrets.token_hex(4)}"
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, title)])
    signer, issuer = (authority[0], authority[1].subject) if authority else (key, name)
    builder = x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=_now() - _DAY,
        not_valid_after=_now() + (_SERVER_DAYS if host else _AUTHORITY_DAYS) * _DAY,
    ).add_extension(x509.BasicConstraints(ca=not host, path_length=None), critical=True)
    if host:
        usage = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH])
        for extension in _names(host), usage:
            builder = builder.add_extension(extension, critical=False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret + builder.sign(signer, hashes.SHA384()).public_bytes(pem)


def read(path: Path) -> Signed:
    try:
        content = path.read_bytes()
        key = serialization.load_pem_private_key(content, None)
        if not isinstance(key, Key):
            raise ValueError
        return key, x509.load_pem_x509_certificate(content)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read the key in {path}.") from error


def keep_self_signed(path: Path, host: str) -> str:
    """Makes sure that `path` certifies `host`, and returns the SHA-256 of its public key.

    A browser asks again about each new certificate, and an app trusts only its key. So the first
    is kept while it fits, and the second for good.
    """
    if path.exists():
        key, old = read(path)
        names = old.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        is_good = names == _names(host) and old.not_valid_after_utc > _now() + _RENEWAL_DAYS * _DAY
    else:
        key, is_good = ec.generate_private_key(ec.SECP256R1()), False  # All of Android has it.
    if not is_good:
        files.write_bytes(path, certified(host, key=key), files.PRIVATE)
    form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    return hashlib.sha256(key.public_key().public_bytes(*form)).hexdigest()


def _names(host: str) -> x509.SubjectAlternativeName:
    try:
        return x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(host))])
    except ValueError:
        return x509.SubjectAlternativeName([x509.DNSName(host)])


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone.utc)
