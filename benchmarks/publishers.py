"""Our logits for a photograph beside those of a checkpoint's own implementation.

python -m benchmarks.publishers --python=TORCH/bin/python --photo=photo.jpg CHECKPOINT...

TORCH is an environment with timm and Transformers. A checkpoint `random:NAME` is timm's
architecture of that name with random weights, for those that cannot be downloaded.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags, logging

import lct_tf

_PYTHON = flags.DEFINE_string("python", None, "A Python that has PyTorch.", required=True)
_PHOTO = flags.DEFINE_string("photo", None, "Any photograph.", required=True)


def main(arguments: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    script, names = Path(__file__).with_name("in_pytorch.py"), arguments[1:]
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([_PYTHON.value, script, _PHOTO.value, scratch, *names], check=True)
        for number, name in enumerate(names):
            folder = Path(scratch, str(number))
            theirs = np.load(folder / "outputs.npz")
            model = lct_tf.build_model(str(folder) if name.startswith("random:") else name)
            ours = model(theirs["pixels"][None].astype(np.float32)).numpy()[0]
            gap, spread = np.abs(ours - theirs["logits"]).max(), theirs["logits"].std()
            print(
                f"{name}: logits differ by up to {gap:.1e}; they spread by {spread:.2f}", flush=True
            )


if __name__ == "__main__":
    app.run(main)
