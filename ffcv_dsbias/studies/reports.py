"""Reports that have every study's section. A new study adds a row to the table here."""

import functools

from ..report import write
from ..report.parts.section import SectionFile
from .audit.section import AUDIT_FILE
from .blend.section import BLEND_SCORES_FILE
from .compare.section import COMPARE_FILE
from .explain.section import GRADCAM_FILE
from .game.section import ANSWERS_FILE
from .views.section import ANATOMY_FILE

# A report has a section for each of these files that its folders hold, in this order.
SECTION_FILES: tuple[SectionFile, ...] = (
    COMPARE_FILE,
    AUDIT_FILE,
    ANATOMY_FILE,
    GRADCAM_FILE,
    BLEND_SCORES_FILE,
    ANSWERS_FILE,
)

write_report = functools.partial(write.write_report, SECTION_FILES)
page_of = functools.partial(write.page_of, SECTION_FILES)
