"""Reads single-frame DICOM files through pydicom."""

import io
import re
from typing import IO, Any

import numpy as np
from PIL import Image

from lct_tf.data import limits
from lct_tf.data.depth import Depth
from lct_tf.data.formats.picture import NotReadError, StoredPicture

_PREAMBLE = 128
_PREFIX = b"DICM"
# Without a preamble a file begins with a tag of group 2 or 8, and then its type or its length.
_BARE_START = re.compile(rb"(DICM)?[\x02\x08]\0..([A-Z]{2}|..\0\0)|\0\x08\0.[A-Z]{2}", re.DOTALL)


def is_dicom(file: IO[bytes]) -> bool:
    start = file.read(_PREAMBLE + len(_PREFIX))
    file.seek(0)
    return start[_PREAMBLE:] == _PREFIX or bool(_BARE_START.match(start))


def read(content: bytes, name: object, depth: Depth) -> StoredPicture:
    from pydicom.pixels import apply_color_lut

    from lct_tf.data.formats.dicom_greys import Greys

    limits.IN_MEMORY_BYTES.check(len(content), name)
    dataset = _parsed(content)
    limits.PIXELS.check(dataset.Rows * dataset.Columns, name)
    values = _frame(dataset)
    patient = str(dataset.get("PatientID") or "").strip()
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, dataset)
    if values.ndim == 3:
        image = Image.fromarray(depth.reduce(values))
        return StoredPicture(image, dataset.get("ICCProfile"), patient=patient)
    greys = Greys(dataset, depth)
    image = Image.fromarray(greys.shown(values))
    return StoredPicture(image, patient=patient)


def _parsed(content: bytes) -> Any:
    """Returns the dataset, with the usual values for what old and hand-made files leave out."""
    import pydicom
    from pydicom import uid

    if content.startswith(_PREFIX) and not content.startswith(_PREFIX, _PREAMBLE):
        content = bytes(_PREAMBLE) + content
    dataset = pydicom.dcmread(io.BytesIO(content), force=True)
    if "Rows" not in dataset:
        raise NotReadError("a DICOM file without an image")
    if not any(f"{kind}PixelData" in dataset for kind in ("", "Float", "DoubleFloat")):
        raise NotReadError("it is cut short, or was saved without its pixels")
    if not dataset.file_meta.get("TransferSyntaxUID"):
        _, is_little_endian = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
        )
    usual = {"SamplesPerPixel": 1, "PixelRepresentation": 0, "BitsStored": dataset.BitsAllocated}
    if dataset.get("SamplesPerPixel") == 3:
        usual |= {"PhotometricInterpretation": "RGB", "PlanarConfiguration": 0}
    else:
        usual |= {"PhotometricInterpretation": "MONOCHROME2"}
    for key, value in usual.items():
        if not dataset.get(key):
            setattr(dataset, key, value)
    return dataset


def _frame(dataset: Any) -> np.ndarray:
    from lct_tf.data.formats import dicom_codecs

    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise NotReadError("it holds several frames")
    dicom_codecs.register()
    try:
        values = dataset.pixel_array
    except RuntimeError as error:
        syntax = dataset.file_meta.TransferSyntaxUID.name
        raise NotReadError(
            f"its pixels ({syntax}) cannot be decoded; export it again without compression"
        ) from error
    if values.ndim > (2 if dataset.SamplesPerPixel == 1 else 3):
        raise NotReadError("it holds several frames")
    return values
