import io
import tarfile

import numpy as np
import pytest

from ffcv_dsbias.readers.places.tar_header import QuickInfo

from support import tar_of

NAMES = ["a.jpg", "é\udcff.jpg", "x" * 100, "deep/" * 30 + "b.jpg", "folder/", ""]


def members(content, kind):
    try:
        with tarfile.TarFile(fileobj=io.BytesIO(content), tarinfo=kind, encoding="utf-8") as tar:
            return [(m.name, m.size, m.type, m.offset, m.offset_data) for m in tar]
    except tarfile.TarError as error:
        return repr(error)


def test_this_pythons_tarfile_uses_the_quick_parser():
    with tarfile.TarFile(fileobj=io.BytesIO(tar_of({"a.jpg": b"1"})), tarinfo=QuickInfo) as tar:
        assert [(member.name, member.chksum) for member in tar] == [("a.jpg", 0)]  # it keeps none


@pytest.mark.parametrize("format_", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_headers_are_read_as_tarfile_reads_them_damaged_or_not(format_):
    rng = np.random.default_rng(0)
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=format_) as tar:
        for name in NAMES:
            info = tarfile.TarInfo(name)
            info.size, info.mtime = int(rng.integers(600)), 1.5
            tar.addfile(info, io.BytesIO(bytes(info.size)))
    whole = file.getvalue()
    assert len(members(whole, QuickInfo)) == len(NAMES)
    for _ in range(300):
        content = bytearray(whole)
        content[rng.integers(6000)] = rng.integers(256)
        assert members(bytes(content), QuickInfo) == members(bytes(content), tarfile.TarInfo)
