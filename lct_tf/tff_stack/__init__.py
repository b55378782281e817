"""Says where the pinned set of packages for TensorFlow Federated can be installed."""

import platform
import sys

NEEDS = "Python 3.11 on x86-64 Linux with glibc 2.31 or later"


def fits_here() -> bool:
    library, version = platform.libc_ver()
    has_glibc = library == "glibc" and [int(part) for part in version.split(".")[:2]] >= [2, 31]
    return has_glibc and platform.machine() == "x86_64" and sys.version_info[:2] == (3, 11)
