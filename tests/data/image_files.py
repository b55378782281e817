"""Writers of image files that Pillow cannot make, and a way to read one back."""

import base64
import struct
import zlib

import pydicom

from lct_tf.data.decoding import decode_files
from lct_tf.settings import DataSettings

# Made with libheif and x265: 16x8, red beside blue, and to be turned a quarter clockwise.
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWl4AAAAAG1pZjFoZWl4bWlhZgAAAcltZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAA"
    "AAAAADRpbG9jAAAAAERAAAIAAQAAAAAB7QABAAAAAAAAAIcAAgAAAAACdAABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVp"
    "bmZlAgAAAAABAABodmMxAAAAABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAABCGlwcnAAAADnaXBjbwAAAHdo"
    "dmNDAQQIAAAAnjgAAAAAHvAA/P/4+AAADwNgAAEAF0ABDAH//wQIAAADAJ44AAADAAAeugJAYQABACpCAQEECAAAAwCeOAAA"
    "AwAAHpAEECCy3VXTXNwENBgQAAADAZAAAAMAEIBiAAEACEQBwXMYMBiQAAAAE2NvbHJuY2x4AAEADQAGgAAAABRpc3BlAAAA"
    "AAAAAEAAAABAAAAAKGNsYXAAAAAQAAAAAQAAAAgAAAAB////0AAAAAL////IAAAAAgAAABBwaXhpAAAAAAMICAgAAAAJaXJv"
    "dAMAAAAZaXBtYQAAAAAAAAABAAEGgQIDBYSGAAAAGmlyZWYAAAAAAAAADmNkc2MAAgABAAEAAACzbWRhdAAAAIMoAa8GMhq3"
    "GIBdQXL29Qr//5H/Q92nf5vt8nffAJH/6jEutBzFgx4eCfClZOj9PjlXS+yh+qgnDjqYRqV35wxk9BDJmO0hqfOB7RvAHJeb"
    "wnVQ0WFkFAFd+aoWIXf3e3q1wxkCW3swLza+PqK43e0q78udj7/N+sRqo80Muz2OO2xGYAAAAAZFeGlmAABNTQAqAAAACAAB"
    "ARIAAwAAAAEABgAAAAAAAA=="
)


def decoded(path, image_size=None):
    [result] = decode_files([path], DataSettings(image_size=image_size))
    return result


def png_bytes(width, height, depth, colour_type, rows, is_interlaced=False, **chunks):
    def chunk(kind, data):
        body = kind.encode() + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, is_interlaced)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = {"IHDR": header, **chunks, "IDAT": data, "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks.items())


def dicom_item(**tags):
    item = pydicom.Dataset()
    item.update(tags)
    return item


def save_dicom(path, values, kind="MONOCHROME2", bits=8, **tags):
    dataset = dicom_item(SOPClassUID=pydicom.uid.SecondaryCaptureImageStorage)
    dataset.set_pixel_data(values, kind, bits)
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)
    return dataset


def icc_profile(space):
    """Linear light with sRGB's primaries, or for CMYK a press on which each ink prints L* = 50."""

    def xyz(*values):
        return b"XYZ " + struct.pack(">4x3i", *(round(65536 * value) for value in values))

    linear, white = b"curv" + bytes(8), xyz(0.9642, 1, 0.8249)
    tags = {b"wtpt": white, b"kTRC": linear}
    if space == "RGB ":
        tags = {b"wtpt": white, b"rTRC": linear, b"gTRC": linear, b"bTRC": linear}
        tags[b"rXYZ"] = xyz(0.43607, 0.22249, 0.01392)
        tags[b"gXYZ"] = xyz(0.38515, 0.71687, 0.09708)
        tags[b"bXYZ"] = xyz(0.14307, 0.06061, 0.71410)
    ramp, corners = bytes(range(256)), b"\xff\x80\x80" + b"\x80\x80\x80" * 14 + b"\0\x80\x80"
    if space == "CMYK":
        header = struct.pack(">4s4x3Bx9i", b"mft1", 4, 3, 2, *[65536, 0, 0, 0] * 2, 65536)
        tags = {b"wtpt": white, b"A2B0": header + ramp * 4 + corners + ramp * 3}
    kind, connection = (b"prtr", b"Lab ") if space == "CMYK" else (b"mntr", b"XYZ ")
    table, data, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, content in tags.items():
        table += struct.pack(">4sII", name, start + len(data), len(content))
        data += content
    facts = start + len(data), 0x02100000, kind, space.encode(), connection, b"acsp", white[8:]
    return struct.pack(">I4xI4s4s4s12x4s28x12s48x", *facts) + table + data
