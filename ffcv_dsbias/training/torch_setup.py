"""torch's process-wide settings, for the length of a run."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
import torch._dynamo
from torch._dynamo.exc import TorchDynamoException

from ..common.errors import DsbError
from ..loader.device import (
    first_line,
    is_mismatch,
    is_out_of_memory,
    mismatched_libraries,
    missing_build_tools,
)


@contextmanager
def torch_setup(device: torch.device, seed: int) -> Iterator[None]:
    """Seed and tune torch, leave the caller's settings as they were, and explain its failures."""
    cuda = device.type == "cuda"
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng([device] if cuda else [], device_type="cuda"))
        stack.enter_context(torch.enable_grad())
        # Each resolution and pass size is compiled, and past the limit torch goes back to eager.
        stack.enter_context(torch._dynamo.config.patch(recompile_limit=128))
        # One graph, and the same one as without DDP, whose compiled code is then reused. Cutting it
        # up would hide part of the one sync in a step, and slow every pass.
        stack.enter_context(torch._dynamo.config.patch(optimize_ddp=False))
        torch.default_generator.manual_seed(seed)
        if cuda:
            stack.enter_context(torch.cuda.device(device))
            benchmark_before = torch.backends.cudnn.benchmark
            stack.callback(setattr, torch.backends.cudnn, "benchmark", benchmark_before)
            torch.backends.cudnn.benchmark = True
        else:
            # Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise it
            # maps a small network's activations anew in each step, which adds a tenth to its time.
            torch.empty(30 << 20, dtype=torch.uint8)
        try:
            yield
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise DsbError(
                    f"The GPU seems to have run out of memory ({first_line(error)}). Lower "
                    "training.micro_batch; with BatchNorm, that departs from the reference's 128. "
                    "MoCo v3 needs more GPUs or a smaller batch."
                ) from None
            if is_mismatch(error):
                raise mismatched_libraries(error) from None
            if isinstance(error, TorchDynamoException):
                raise DsbError(
                    f"torch.compile failed ({first_line(error)}).{missing_build_tools()} "
                    "--training.compile false does without it, but is slower on a GPU."
                ) from error
            raise
