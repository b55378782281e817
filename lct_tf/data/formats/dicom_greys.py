"""Maps DICOM's stored values to shades of grey (PS3.4, N.2), with pydicom doing each step."""

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut, apply_voi, apply_windowing

from lct_tf.data.depth import Depth, levels, shares, to_8_bits


class Greys:
    """Converts one frame's stored values to 8-bit greys."""

    def __init__(self, dataset: Dataset, depth: Depth) -> None:
        self._dataset, self._depth = dataset, depth
        self._adopt_functional_groups()
        self._complete_rescale()

    def shown(self, stored: np.ndarray) -> np.ndarray:
        padding = self._padding(stored)
        if padding.any() and not padding.all():
            filled = np.where(padding, stored[~padding].min(), stored)
            return self._presented(self._brightness(filled)) * ~padding
        return self._presented(self._brightness(stored))

    def _adopt_functional_groups(self) -> None:
        """Copies an enhanced image's rescaling and window out of its nested sequences."""
        for owner in "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence":
            for groups in (self._dataset.get(owner) or [])[:1]:
                for name in "PixelValueTransformationSequence", "FrameVOILUTSequence":
                    for group in (groups.get(name) or [])[:1]:
                        self._dataset.update(group)

    def _complete_rescale(self) -> None:
        slope, intercept = map(self._first, ["RescaleSlope", "RescaleIntercept"])
        self._dataset.RescaleSlope, self._dataset.RescaleIntercept = slope or 1, intercept or 0

    def _padding(self, stored: np.ndarray) -> np.ndarray:
        prefix = {"f": "Float", "d": "DoubleFloat"}.get(stored.dtype.char, "")
        ends = [self._first(f"{prefix}PixelPadding{end}") for end in ("Value", "RangeLimit")]
        if ends[0] is None:
            return np.zeros(stored.shape, bool)
        given = np.array([end for end in ends if end is not None])
        if stored.dtype == np.int16:  # Writers often store a negative value as unsigned.
            given = given.astype(np.int32).astype(np.int16)
        return (given.min() <= stored) & (stored <= given.max())

    def _brightness(self, stored: np.ndarray) -> np.ndarray:
        """Maps values to 0-1 by the file's window or LUT, or else by its bits or its range."""
        dataset = self._dataset
        values = apply_modality_lut(stored, dataset)
        centre, width = map(self._first, ["WindowCenter", "WindowWidth"])
        if centre is not None and width:
            return self._windowed(values, centre, width)
        if dataset.get("VOILUTSequence"):
            return self._looked_up(values, dataset.VOILUTSequence[0])
        if stored.dtype.kind != "u" or not np.array_equal(values, stored):
            return shares(values, float(values.min()), float(values.max()))
        if dataset.BitsStored < 8:
            return shares(stored, 0, 2**dataset.BitsStored - 1)
        if dataset.BitsStored < 16:
            return to_8_bits(stored, dataset.BitsStored) / 255
        return self._depth.reduce(stored) / 255

    def _windowed(self, values: np.ndarray, centre: float, width: float) -> np.ndarray:
        function = str(self._dataset.get("VOILUTFunction")).strip().upper()
        if function not in ("SIGMOID", "LINEAR_EXACT"):
            if width > 1 or width < 0:  # pydicom rounds ties otherwise than stored runs expect.
                return shares(values, centre - width / 2, centre + width / 2 - 1)
            function = "LINEAR" if width == 1 else "LINEAR_EXACT"  # LINEAR has no width under 1.
        window = Dataset()  # With one unsigned bit, its output runs from 0 to 1.
        window.BitsStored, window.PixelRepresentation = 1, 0
        window.PhotometricInterpretation, window.VOILUTFunction = "MONOCHROME2", function
        window.WindowCenter, window.WindowWidth = centre, width
        return apply_windowing(values, window)

    def _looked_up(self, values: np.ndarray, table: Dataset) -> np.ndarray:
        entries, first, bits = table.LUTDescriptor
        # Always as 16-bit entries: pydicom looks 8-bit ones up by an index that wraps at 256.
        wide = Dataset()
        wide.add_new("LUTDescriptor", "SS", [entries, first, 16])
        wide.add(table["LUTData"])
        if isinstance(table.LUTData, bytes) and len(table.LUTData) < 2 * (entries or 2**16):
            wide.add_new("LUTData", "US", list(table.LUTData))
        holder = Dataset()
        holder.file_meta, holder.VOILUTSequence = self._dataset.file_meta, [wide]
        return shares(apply_voi(values.astype(np.int64), holder), 0, 2**bits - 1)

    def _presented(self, brightness: np.ndarray) -> np.ndarray:
        """Returns 8-bit greys by the presentation LUT, or else with MONOCHROME1's inversion."""
        dataset = self._dataset
        if dataset.get("PresentationLUTSequence"):
            table = dataset.PresentationLUTSequence[0]
            last = (table.LUTDescriptor[0] or 2**16) - 1
            return levels(self._looked_up(np.rint(last * brightness), table))
        is_inverse = dataset.PhotometricInterpretation == "MONOCHROME1"
        if (shape := dataset.get("PresentationLUTShape")) in ("IDENTITY", "INVERSE"):
            is_inverse = shape == "INVERSE"
        return 255 - levels(brightness) if is_inverse else levels(brightness)

    def _first(self, keyword: str) -> float | None:
        value = self._dataset.get(keyword)
        first = None if value is None else np.ravel(value)[0]
        return None if first is None or not str(first).strip() else float(first)
