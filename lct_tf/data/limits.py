"""Sets limits on input, well above real use. Each is checked before memory is allocated."""

from typing import NamedTuple

from lct_tf.errors import InputError


class Limit(NamedTuple):
    most: int
    unit: str

    def check(self, amount: int, subject: object) -> None:
        if amount > self.most:
            raise self.refusal(subject)

    def refusal(self, subject: object) -> InputError:
        return InputError(f"{subject} is past the limit of {self.most:,} {self.unit}.")


PIXELS = Limit(120_000_000, "pixels in an image")
EXAMPLES = Limit(10_000_000, "images")
CLASSES = Limit(5_000, "classes")
SHEET_ROWS = Limit(2_000_000, "rows")
SHEET_BYTES = Limit(500_000_000, "bytes in a spreadsheet, unpacked")
ARRAY_BYTES = Limit(64_000_000_000, "bytes in an array, unpacked")
IN_MEMORY_BYTES = Limit(500_000_000, "bytes that have to be read in one piece")
ARCHIVE_BYTES = Limit(64_000_000_000, "bytes in an archive, unpacked")
ARCHIVE_RATIO = Limit(200, "times its own size when unpacked")
ROW_GROUP_BYTES = Limit(4_000_000_000, "bytes in a Parquet row group, unpacked")
CLIENT_CLASS_PAIRS = Limit(100_000_000, "clients times classes")
