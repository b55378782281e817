"""How often an imported backbone, under its maker's classifier, gives the maker's top class.

    python -m benchmarks.photos.makers --dataset=DATA/flowers_all FILE.tflite...

The maker's file runs in LiteRT, at its own image size. Its 8-bit outputs often tie at the top, so
there are two figures: for its first top class, and for any of them.
"""

from pathlib import Path

import numpy as np
from absl import app, flags

import lct_tf
from lct_tf.data.loading import load_dataset
from lct_tf.export.interpreter import PhoneModel
from lct_tf.models.pretrained.backbones import read_backbone
from lct_tf.settings import DataSettings

_DATASET = flags.DEFINE_string("dataset", None, "Photographs.", required=True)


def compare(file: str) -> None:
    theirs, classifier = PhoneModel(Path(file).read_bytes()), read_backbone(file).classifier
    side, (_, _, width, classes) = theirs.image_size[0], classifier["kernel"].shape
    images = load_dataset(DataSettings(_DATASET.value, image_size=side)).image_file.map()
    model = lct_tf.build_model("lct-photos", backbone=file, image_size=side, classes=classes)
    kernel = np.zeros(model.get_layer("head").kernel.shape)
    kernel[-width:] = classifier["kernel"][0, 0]  # A token ends with the last map.
    model.get_layer("head").set_weights([kernel, classifier["bias"]])
    ours, wanted = model.predict(images, verbose=0).argmax(1), theirs.probabilities(images)
    is_top = wanted[np.arange(len(ours)), ours] == wanted.max(axis=1)
    plain = PhoneModel(Path(file).read_bytes(), uses_xnnpack=False).probabilities(images)
    print(
        f"{Path(file).name}: {np.mean(ours == wanted.argmax(1)):.2%} of {len(ours):,} agree, "
        f"{is_top.mean():.2%} with ties. Without XNNPACK, the maker's file agrees with itself "
        f"on {np.mean(plain.argmax(1) == wanted.argmax(1)):.2%}."
    )


def main(arguments: list[str]) -> None:
    for file in arguments[1:]:
        compare(file)


if __name__ == "__main__":
    app.run(main)
