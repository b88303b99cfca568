"""A run's or a sweep's section, for the page and for the terminal alike."""

from typing import TYPE_CHECKING

from ..parts.section import Section
from .answer import answer_of
from .study import Study
from .tables import notes_of, tables_of

if TYPE_CHECKING:
    from ..parts.drawing import Plot


def section_of(study: Study) -> Section:
    """Return a study's section. A page adds the details of each run, which read its images."""

    def draw_plots() -> list["Plot"]:
        from .plots import plots_of  # Matplotlib takes a second to import

        return plots_of(study)

    return Section(
        study.title,
        tables=tables_of(study),
        notes=notes_of(study),
        draw_plots=draw_plots,
        failures=[f"{row.title} failed: {row.problem}" for row in study.rows if row.problem],
        answer=answer_of(study),
    )
