"""The table of rungs. The ladder, the tests for a cause, the verdict and the report follow it."""

from .appearance import APPEARANCE
from .content import CONTENT
from .layout import LAYOUT
from .metadata import METADATA
from .pixels import pixels_rung
from .traces import TRACES

# The headline rung joins all of these.
_OF_THE_PIXELS = (
    APPEARANCE,
    TRACES,
    LAYOUT,
    CONTENT,
)
PIXELS = pixels_rung(_OF_THE_PIXELS)

RUNGS = {rung.name: rung for rung in (METADATA, *_OF_THE_PIXELS, PIXELS)}
MODEL_RUNGS = [name for name, rung in RUNGS.items() if rung.needs_model]
