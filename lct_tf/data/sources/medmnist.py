"""MedMNIST's single-label 28x28 sets (Yang et al. 2023, CC BY 4.0)."""

import dataclasses

from lct_tf.data.downloads import download
from lct_tf.data.source import Contents, Source
from lct_tf.data.sources import npz

_URL = "https://zenodo.org/records/10519652/files/{}.npz?download=1"
_ORGANS = (
    "bladder, femur-left, femur-right, heart, kidney-left, kidney-right, liver, lung-left, "
    "lung-right, pancreas, spleen"
)

# Each file's MD5, and its classes.
DATASETS = {
    "organamnist": ("68e3f8846a6bd62f0c9bf841c0d9eacc", _ORGANS),
    "organcmnist": ("b9ceb9546e10131b32923c5bbeaea2b1", _ORGANS),
    "organsmnist": ("9ab87b696fb54e2a387ebe992d6ed5f1", _ORGANS),
    "pneumoniamnist": ("28209eda62fecd6e6a2d98b1501bb15f", "normal, pneumonia"),
    "breastmnist": ("750601b1f35ba3300ea97c75c52ff8f6", "malignant, normal or benign"),
    "retinamnist": ("bd4c0672f1bba3e3a89f0e4e876791e4", "0, 1, 2, 3, 4"),
    "bloodmnist": (
        "7053d0359d879ad8a5505303e11de1dc",
        "basophil, eosinophil, erythroblast, immature granulocytes, lymphocyte, monocyte, "
        "neutrophil, platelet",
    ),
    "pathmnist": (
        "a8b06965200029087d5bd730944a56c1",
        "adipose, background, debris, lymphocytes, mucus, smooth muscle, normal colon mucosa, "
        "cancer-associated stroma, colorectal adenocarcinoma epithelium",
    ),
}
# MedMNIST publishes only MD5s. This is the SHA-256 of a file that has the published MD5.
_SHA256 = {"pneumoniamnist": "e1792d3f03751cb101e99f19a63b3c1941436c988665f47853417b05be250cd8"}


def source(name: str) -> Source:
    md5, classes = DATASETS[name]
    checksum = f"sha256:{_SHA256[name]}" if name in _SHA256 else f"md5:{md5}"

    def read() -> Contents:
        contents = npz.read([download(_URL.format(name), checksum)])
        return dataclasses.replace(contents, class_names=classes.split(", "))

    return Source(name, md5, read)
