"""Filling a page's template. Whatever is put in is escaped, so users' names stay text."""

from typing import Any

import jinja2

from fbod.storage.formats import FORMAT_VERSION


def render(template: str, **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("search.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return templates.get_template(template).render(format_version=FORMAT_VERSION, **values)
