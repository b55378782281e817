"""Single-frame DICOM files, through pydicom."""

import os
from typing import IO, Any

import numpy as np
from PIL import Image

from lct_tf.data import limits, pixels


def is_dicom(file: IO[bytes]) -> bool:
    start = file.read(132)
    file.seek(0)
    # Old files have no preamble, and begin with the first tag of group 8.
    return start[128:] == b"DICM" or start[:2] == b"\x08\0"


def read_dicom(file: IO[bytes], path: object, depth: pixels.Depth) -> tuple[Image.Image, str]:
    import pydicom
    from pydicom.pixels import apply_color_lut

    limits.IN_MEMORY_BYTES.check(file.seek(0, os.SEEK_END), path)
    file.seek(0)
    dataset = pydicom.dcmread(file, force=True)
    if "Rows" not in dataset:
        raise NotImplementedError("a DICOM file without an image")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise NotImplementedError("it holds several frames")
    limits.PIXELS.check(dataset.Rows * dataset.Columns, path)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    try:
        values = dataset.pixel_array
    except RuntimeError as error:
        syntax = dataset.file_meta.TransferSyntaxUID.name
        raise NotImplementedError(f"pydicom cannot unpack {syntax}; try its plugins") from error

    kind = dataset.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        values = apply_color_lut(values, dataset)
    shown = _grey(values, dataset, depth) if values.ndim == 2 else depth.reduce(values)
    image = Image.fromarray(255 - shown if kind == "MONOCHROME1" else shown)
    return image, str(dataset.get("PatientID") or "").strip()


def _grey(stored: np.ndarray, dataset: Any, depth: pixels.Depth) -> np.ndarray:
    """Through the file's own window if it has one, else over the range of its bits or values."""
    from pydicom.pixels import apply_modality_lut, apply_voi

    values = apply_modality_lut(stored, dataset)
    if dataset.get("WindowCenter") is not None and dataset.get("WindowWidth"):
        centre, width = (
            float(np.ravel(dataset[k].value)[0]) for k in ("WindowCenter", "WindowWidth")
        )
        return pixels.stretched(values, centre - width / 2, centre + width / 2 - 1)
    if dataset.get("VOILUTSequence"):
        bits = dataset.VOILUTSequence[0].LUTDescriptor[2]
        return pixels.stretched(apply_voi(values.astype(np.int64), dataset), 0, 2**bits - 1)
    if stored.dtype.kind != "u" or not np.array_equal(values, stored):
        return pixels.stretched(values, float(values.min()), float(values.max()))
    if 8 <= dataset.BitsStored < 16:
        return pixels.to_8_bits(stored, dataset.BitsStored)
    return depth.reduce(stored)
