"""Tells a download that failed from a pretrained model that cannot be built."""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub.errors import HTTPError

from ..common.errors import DsbError, WeightsUnavailable


@contextmanager
def loading_pretrained(name: str) -> Iterator[None]:
    """Raise WeightsUnavailable if a block cannot get a model's files, or else DsbError if it fails.

    A caller may go on without a model after the first, so no other fault may pass for it.
    """
    try:
        yield
    except (OSError, HTTPError) as error:
        remedy = "Check the name and the network, or copy its files into $HF_HOME."
        raise WeightsUnavailable(name, error, remedy) from None
    except Exception as error:  # timm and transformers raise many kinds
        reason = str(error).strip().partition("\n")[0]
        raise DsbError(
            f"{name} cannot be built with its weights ({type(error).__name__}: {reason}). Check "
            "its name and the resolution. If its files are damaged, delete them from $HF_HOME."
        ) from error
