"""Operations for the `pipelines` of an ordinary `ffcv.Loader`. docs/ffcv.md describes them.

They run the kernels of our own Loader. Their randomness follows from the `seed` of FFCV's Loader,
its epoch and the batch's indices, whatever the number of threads.
"""

from ..common.errors import import_extra

import_extra("ffcv", "ffcv", "ffcv_dsbias.ffcv")

from .decoders import CenterCropDecoder, RandomResizedCropDecoder  # noqa: E402
from .mixing import MixUpCutMix  # noqa: E402
from .randaugment import RandAugment  # noqa: E402

__all__ = ["CenterCropDecoder", "MixUpCutMix", "RandAugment", "RandomResizedCropDecoder"]
