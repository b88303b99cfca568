"""What a page shows of each finished run: how it was trained, and its gallery."""

from pathlib import Path

from ...common.errors import DsbError
from ...runs.result import RunResult
from ..parts.section import RunDetails
from .gallery import Gallery
from .paper import describe_departures
from .study import ResultRow, Study
from .tables import departures_shown, describe_head, headline

_MAX_SOURCES_SHOWN = 20


def details_of(study: Study, root: Path | None, show_samples: bool) -> list[RunDetails]:
    """Return the details of each finished row. `root` is the workspace, if it has moved."""
    gallery = Gallery(root)
    runs = []
    for row in study.rows:
        if not row.result:
            continue
        details = RunDetails(f"{row.title}: {headline(row.result)}", _describe_run(row, row.result))
        if show_samples and row.is_scored and len(row.sources) <= _MAX_SOURCES_SHOWN:
            try:
                details.gallery = gallery.thumbnails(row)
            except (DsbError, OSError) as error:
                details.why_no_images = str(error)
            else:
                seen = "by their centres" if row.takes_patches else "as the model saw them"
                details.description += f"Validation images are shown {seen}."
        runs.append(details)
    return runs


def _describe_run(row: ResultRow, result: RunResult) -> str:
    sizes = result["train_images"]
    if len(sizes) <= _MAX_SOURCES_SHOWN:
        counts = ", ".join(f"{count:,} of {name}" for name, count in sizes.items())
    else:
        counts = f"{sum(sizes.values()):,}"
    text = (
        f"{row.model}, with {result['parameters']:,} parameters, for {result['steps']:,} "
        f"steps on {result['world_size']} x {result['device_name']} "
        f"({result['precision']}, {result['engine']} engine). Training images: {counts}. "
    )
    if departures := departures_shown(row):
        text += f"{describe_departures(departures)} "
    return text + describe_head(result)
