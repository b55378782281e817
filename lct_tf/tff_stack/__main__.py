"""`python -m lct_tf.tff_stack` installs the TFF stack into this Python environment.

TFF pins a jaxlib that was withdrawn, so pip cannot resolve it. The set in requirements.txt was
resolved with overrides, and is installed as it stands.
"""

import subprocess
import sys
from pathlib import Path

from lct_tf.tff_stack import NEEDS, fits_here


def main() -> int:
    if not fits_here():
        print(f"TFF needs {NEEDS}. A plain pip install works without it.", file=sys.stderr)
        return 2
    if sys.prefix == sys.base_prefix and not Path(sys.prefix, "conda-meta").exists():
        print("This pins about 100 packages; run it in a virtual environment.", file=sys.stderr)
        return 2
    pins = Path(__file__).with_name("requirements.txt")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-warn-conflicts"]
    return subprocess.call([*pip, "-r", str(pins), *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
