"""HTML pages that need no other file, no network and no script."""

import base64
import re
from typing import Any

import jinja2
from markupsafe import Markup, escape

from ..common.version import VERSION


def data_uri(content: bytes | str, media_type: str) -> str:
    """Return a URI that holds the content itself."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def with_code(text: str) -> Markup:
    """Escape a text, and set what it has between backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def render(template: str, **values: Any) -> str:
    """Fill in one of the files in templates/. Every value is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(str(__package__), "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_uri"] = data_uri
    environment.filters["with_code"] = with_code
    return environment.get_template(template).render(version=VERSION, served=False, **values)
