"""Shows a report in a notebook."""

import html
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def embedded(page: str) -> str:
    """Return a whole HTML page as a frame, so that its styles and the notebook's stay apart."""
    return (
        f'<iframe srcdoc="{html.escape(page)}" title="Report" '
        'style="width: 100%; height: 640px; border: 0; background: #fff"></iframe>'
    )


class WithReport(dict[str, Any]):
    """A study's result, which a notebook shows as the report in the file `page`."""

    def __init__(self, content: Mapping[str, Any], page: Path) -> None:
        super().__init__(content)
        self._page = page.read_text(encoding="utf-8")  # now, as the folder may be written again

    def _repr_html_(self) -> str:
        return embedded(self._page)
