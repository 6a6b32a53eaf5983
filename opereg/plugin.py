"""What a plugin needs beyond `opereg`, `opereg.score` and `opereg.testing`.

These names hold still, while the modules that they come from may move.
"""

from typing import TYPE_CHECKING

from opereg.base.lazy import lazy_exports

if TYPE_CHECKING:
    from opereg.analyses.base import Analysis
    from opereg.base.arrays import (
        Additive,
        Array,
        Observations,
        chunks,
        concatenate,
        count,
        distinct,
        divide,
        fingerprints,
        group,
        leaves,
        map_leaves,
        scramble,
        take,
    )
    from opereg.base.errors import StepError, import_extra
    from opereg.base.memo import Memo
    from opereg.base.progress import working
    from opereg.contracts.estimate import Bounds, Finding
    from opereg.contracts.predictions import Model
    from opereg.contracts.tags import Tags
    from opereg.data.densities import why_no_ratio
    from opereg.data.policies.actions import action_columns, combinations, known_actions
    from opereg.data.policies.discrete import table_policy, table_rows
    from opereg.io.export import losses
    from opereg.io.files import File, files_of
    from opereg.io.forms import Forms, one_hot
    from opereg.io.overlaps import check_overlaps
    from opereg.io.sources import NotInBlocks
    from opereg.io.spans import Spans, Split
    from opereg.stats.diagnostics import ENOUGH_EFFECTIVE, FEWEST_EFFECTIVE, MOSTLY_UNSEEN
    from opereg.stats.inference import interval, standard_error

_HOMES = {
    "analyses.base": "Analysis",
    "base.arrays": "Additive Array Observations chunks concatenate count distinct divide "
    "fingerprints group leaves map_leaves scramble take",
    "base.errors": "StepError import_extra",
    "base.memo": "Memo",
    "base.progress": "working",
    "contracts.estimate": "Bounds Finding",
    "contracts.predictions": "Model",
    "contracts.tags": "Tags",
    "data.densities": "why_no_ratio",
    "data.policies.actions": "action_columns combinations known_actions",
    "data.policies.discrete": "table_policy table_rows",
    "io.export": "losses",
    "io.files": "File files_of",
    "io.forms": "Forms one_hot",
    "io.overlaps": "check_overlaps",
    "io.sources": "NotInBlocks",
    "io.spans": "Spans Split",
    "stats.diagnostics": "ENOUGH_EFFECTIVE FEWEST_EFFECTIVE MOSTLY_UNSEEN",
    "stats.inference": "interval standard_error",
}

__all__, __getattr__ = lazy_exports(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
