"""The whole plugin surface. A hook takes no arguments, and returns `Spec` items.

The hooks are `opereg_estimators` and `opereg_learners` (see `opereg.contracts.components`),
`opereg_adapters` (`opereg.contracts.adapters`), `opereg_environments` (`opereg.Environment`) and
`opereg_analyses` (`opereg.plugin.Analysis`).
"""

from typing import NamedTuple

import pluggy

hookimpl = pluggy.HookimplMarker("opereg")


class Spec(NamedTuple):
    """A component by name. `target`, as "module:attribute", is imported only when it is used."""

    name: str
    target: str
    summary: str = ""
