"""Input past a limit is refused by the real command, with 2 GB of address space."""

import io
import resource
import sys
import zipfile

import numpy as np
import pytest

from tests.commands import lct
from tests.data.samples import save_pictures
from tests.data.test_decoding import png_bytes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")


def refusal(*flags):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2_000_000_000,) * 2)

    return lct("data", *flags, status=2, preexec_fn=cap).stderr


@pytest.fixture
def pictures(tmp_path):
    save_pictures(tmp_path / "p", ["cat/1.png", "dog/2.png"])
    return tmp_path / "p"


@pytest.mark.parametrize("side", [11_000, 100_000])
def test_too_many_pixels(pictures, side):
    (pictures / "cat/huge.png").write_bytes(png_bytes(side, side, 8, 2, [bytes(3 * side)]))
    assert "huge.png is past the limit of 120,000,000 pixels" in refusal(f"--dataset={pictures}")


def test_too_many_rows(pictures):
    (pictures / "rows.csv").write_text("file,label\n" + "1,cat\n" * 2_000_000)
    assert "2,000,000 rows" in refusal(f"--dataset={pictures}", "--labels=rows.csv")


def test_a_workbook_that_unpacks_too_far(pictures):
    with zipfile.ZipFile(pictures / "book.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
        archive.getinfo("xl/workbook.xml").file_size = 3_000_000_000
    assert "bytes in a spreadsheet" in refusal(f"--dataset={pictures}", "--labels=book.xlsx")


@pytest.mark.parametrize(
    ("shape", "message"),
    [((10**8, 8, 8), "10,000,000 images"), ((10**6, 512, 512), "bytes in an array")],
)
def test_an_array_that_unpacks_too_far(tmp_path, shape, message):
    with zipfile.ZipFile(tmp_path / "big.npz", "w") as archive:
        for name, claimed in ("images", shape), ("labels", shape[:1]):
            header = io.BytesIO()
            facts = {"descr": "|u1", "fortran_order": False, "shape": claimed}
            np.lib.format.write_array_header_1_0(header, facts)
            archive.writestr(f"{name}.npy", header.getvalue())
    assert message in refusal(f"--dataset={tmp_path / 'big.npz'}")
