"""Installs throwaway plugins as real distributions, in a folder on `sys.path`."""

import os
import sys
import textwrap
from contextlib import contextmanager

from opereg.components.discovery import discover

HEADER = """\
from __future__ import annotations
from dataclasses import dataclass
from opereg import Spec, hookimpl
"""


def offering(name, kind="estimator", summary="A test component."):
    """The source of a plugin that offers one component."""
    return textwrap.dedent(f"""
        @dataclass(frozen=True)
        class Thing:
            clip: float | None = None
            depth: int = 3

            def __post_init__(self):
                if self.depth < 1:
                    raise ValueError("depth must be positive")

        @hookimpl
        def opereg_{kind}s():
            return [Spec({name!r}, __name__ + ":Thing", {summary!r})]
    """)


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.modules = []

    def install(self, distribution, *sources, entry_point=None):
        """Add version 1.2 of a distribution, with one module and entry point per source."""
        stem = distribution.replace("-", "_")
        info = self.folder / f"{stem}-1.2.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.2")
        lines = ["[opereg]"]
        for index, source in enumerate(sources):
            module = f"{stem}_{index}"
            (self.folder / f"{module}.py").write_text(HEADER + textwrap.dedent(source))
            lines.append(f"{entry_point or module} = {module}")
            self.modules.append(module)
        (info / "entry_points.txt").write_text("\n".join(lines))
        discover.cache_clear()

    @property
    def environment(self):
        """Environment variables under which a subprocess sees these plugins."""
        return {**os.environ, "PYTHONPATH": str(self.folder), "COLUMNS": "200"}


@contextmanager
def temporary_site(folder):
    site = Site(folder)
    sys.path.insert(0, str(folder))
    try:
        yield site
    finally:
        sys.path.remove(str(folder))
        for module in site.modules:
            sys.modules.pop(module, None)
        discover.cache_clear()
