import ctypes
import os
from concurrent.futures import Future

import pytest
import torch

from ffcv_dsbias import write
from ffcv_dsbias.loader.plan.planner import StreamSpec
from ffcv_dsbias.loader.runtime import reading

from support import fill_folder, open_stream


class AtOnce:
    def submit(self, function, *arguments):
        function(*arguments)
        return Future()


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="this system takes no hints")
def test_every_byte_is_announced_well_before_its_plan_is_due(tmp_path, monkeypatch):
    fill_folder(tmp_path / "raw/a", 20, width=400, height=300)
    write("a", root=tmp_path, n_val=0, quality="raw")
    stream = open_stream(tmp_path, StreamSpec(1, 8, "none", 0), torch.device("cpu"), names="a")
    hints = []

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_int)
    def fadvise(*hint):
        hints.append(hint)
        return 0

    address = ctypes.cast(fadvise, ctypes.c_void_p).value
    monkeypatch.setattr(reading, "libc_address", lambda _: address)

    (file,) = stream.files
    indices = []
    for plan in reading.read_ahead(stream.planner.each_image_once(), stream.files, AtOnce()):
        indices.append(int(plan["index"][0]))
        assert sum(hint[2] for hint in hints) == min(len(indices) + 16, 20) * 400 * 300 * 3
    assert indices == list(range(20))
    assert {(hint[0], hint[3]) for hint in hints} == {(file.descriptor, os.POSIX_FADV_WILLNEED)}
    assert [hint[1] for hint in hints[::3]] == file.entries["offset"].tolist()
