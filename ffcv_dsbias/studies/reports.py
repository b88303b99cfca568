"""Reports that have every study's section. A new study adds a row to the table here."""

import functools
from pathlib import Path

from ..report import write
from ..report.parts.section import SectionFile
from ..report.terminal.text import describe_section
from .audit.section import AUDIT_FILE
from .blend.section import BLEND_SCORES_FILE
from .compare.attribution.section import ATTRIBUTION_FILE
from .compare.section import COMPARE_FILE
from .explain.section import GRADCAM_FILE
from .game.section import ANSWERS_FILE
from .repair.section import REPAIR_FILE
from .views.section import ANATOMY_FILE

# A report has a section for each of these files that its folders hold, in this order.
SECTION_FILES: tuple[SectionFile, ...] = (
    COMPARE_FILE,
    ATTRIBUTION_FILE,
    AUDIT_FILE,
    REPAIR_FILE,
    ANATOMY_FILE,
    GRADCAM_FILE,
    BLEND_SCORES_FILE,
    ANSWERS_FILE,
)

write_report = functools.partial(write.write_report, SECTION_FILES)
page_of = functools.partial(write.page_of, SECTION_FILES)


def report_on(file: SectionFile, folder: Path) -> str:
    """Write the report on a study's folder, and return the same section as text for a terminal."""
    return f"{describe_section(file.section(folder))}\nThe report is {write_report(folder)}"
