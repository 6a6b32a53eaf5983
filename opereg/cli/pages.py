"""Writing a result as a page, for --html."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from opereg.analyses.selection import extra_analyses
from opereg.base.errors import InputError
from opereg.base.files import atomic_path
from opereg.base.text import visible
from opereg.engine.settings import Settings
from opereg.report.comparison import Comparison
from opereg.report.report import Report


class _Rehearsal(Exception):
    """Abandons a write that only shows whether the real one could begin."""


def destination(text: str) -> Path:
    """The path that --html names, once it is known that a page can be written there."""
    path = Path(os.path.expanduser(text))
    with suppress(_Rehearsal), atomic_path(path):
        raise _Rehearsal
    # It also keeps `--html logs.csv` from replacing the logs.
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html {text}: a browser needs the name to end in .html. Rename it.")
    return path


def with_page(run: Callable[..., Any], settings: Mapping[str, Any], page: Path | None) -> Any:
    """Write the page if one is wanted, and return what `run` would have given without it."""
    if page is None:
        return run(**settings)
    result = run(**settings, extras=True)
    result.to_html(page)
    click.echo(f"Wrote {visible(str(page))}", err=True)
    added = extra_analyses(Settings(**settings, extras=True))

    def asked_for(report: Report) -> Report:
        sections = {name: it for name, it in report.sections.items() if name not in added}
        return replace(report, skipped={}, sections=sections)

    if isinstance(result, Comparison):
        return replace(result, reports={name: asked_for(result[name]) for name in result})
    return asked_for(result)
