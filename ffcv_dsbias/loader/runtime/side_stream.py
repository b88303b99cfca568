"""The side stream on which batches cross to a GPU and are finished there."""

import functools
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor


class SideStream:
    """Wraps the loader's CUDA stream. On a CPU there is none, and everything happens at once."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        # Ahead of the model's kernels, since the model will be waiting for these.
        self._stream = torch.cuda.Stream(device, priority=-1) if device.type == "cuda" else None
        self._lock = threading.Lock()

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Queue the block's work on this stream.

        One thread enters at a time, so that nothing is queued between `drain` and what needs it.
        """
        with self._lock:
            if self._stream is None:
                yield
            else:
                with torch.cuda.device(self.device), torch.cuda.stream(self._stream):
                    yield

    def host_buffer(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        """Return an uninitialised tensor on the host, pinned if it is to cross to a GPU.

        torch recycles pinned memory itself, and only once the copy out of it has finished.
        """
        if self._stream is None:
            return torch.empty(shape, dtype=dtype, device="cpu")
        with torch.cuda.device(self.device):
            return torch.empty(shape, dtype=dtype, device="cpu", pin_memory=True)

    def send(self, content: np.ndarray | Tensor) -> Tensor:
        """Start a copy to the device. A tensor must come from `host_buffer`."""
        if isinstance(content, np.ndarray):
            pinned = self.host_buffer(content.shape, getattr(torch, content.dtype.name))
            pinned.numpy()[...] = content
            content = pinned
        return content.to(self.device, non_blocking=self._stream is not None)

    def drain(self) -> None:
        """Make this thread wait for the side stream's work. The model's stream goes on."""
        if self._stream is not None:
            self._stream.synchronize()

    def mark(self) -> torch.cuda.Event | None:
        """Return an event at the end of the work queued so far, or None on a CPU."""
        return None if self._stream is None else self._stream.record_event()

    def hand_over(self, ready: torch.cuda.Event | None, *tensors: Tensor) -> None:
        """Make tensors safe to use on the caller's stream, without waiting on the host."""
        if ready is not None:
            current = torch.cuda.current_stream(self.device)
            current.wait_event(ready)
            for tensor in tensors:  # or a later batch takes their memory while it is still read
                tensor.record_stream(current)


@functools.cache
def side_stream_for(device: torch.device) -> SideStream:
    """Return a device's one side stream. torch keeps a separate pool of memory for each stream."""
    return SideStream(device)
