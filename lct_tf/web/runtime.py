"""Fetches LiteRT for browsers once, to serve it ourselves, so that no page needs a CDN."""

import tarfile

from packageurl.contrib.purl2url import get_download_url

from lct_tf.data.downloads import download

_VERSION = "2.5.3"
_SHA512 = {
    "core": "3e51a66cc3aaf568ad5fb14ed2385b749c3d1ad85ab6ccae0905e34edff0259a"
    "3414b6b0e3cab8b73f08c2a82a08892f8981abf4e1432f59029cde27cd6a3225",
    "wasm-utils": "e1f262c3ab4142722cfb48c7fce435ea760e89297cffecd99e7e61dae97c6932"
    "878b4e6c56a656e7cd139a4efca42da44f7f40f4e60155d15ac2d799fec23591",
}
_BUILDS = "litert_wasm_internal", "litert_wasm_compat_internal"  # With relaxed SIMD, and without.
_NOTICE = f"""\
This page runs its model with LiteRT.js {_VERSION} (@litertjs/core and @litertjs/wasm-utils), by
Google LLC, under the Apache License, Version 2.0: https://www.apache.org/licenses/LICENSE-2.0

One import in core.js was changed, to point to the copy beside it.
"""


def runtime_files() -> dict[str, bytes]:
    wasm = [f"wasm/{build}.{kind}" for build in _BUILDS for kind in ("js", "wasm")]
    core, *built = _unpacked("core", ["dist/index.js", *wasm])
    [utilities] = _unpacked("wasm-utils", ["dist/index.js"])
    return {
        # A Worker has no import map.
        "core.js": core.replace(b'"@litertjs/wasm-utils"', b'"./wasm-utils.js"'),
        "wasm-utils.js": utilities,
        **{path.removeprefix("wasm/"): each for path, each in zip(wasm, built, strict=True)},
        "NOTICE": _NOTICE.encode(),
    }


def _unpacked(package: str, paths: list[str]) -> list[bytes]:
    url = get_download_url(f"pkg:npm/%40litertjs/{package}@{_VERSION}")
    with tarfile.open(download(url, f"sha512:{_SHA512[package]}")) as archive:
        members = (archive.extractfile(f"package/{path}") for path in paths)
        return [member.read() for member in members if member]
