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
    from opereg.base.checks import check_choice, check_count, check_number, check_share
    from opereg.base.errors import StepError, import_extra
    from opereg.base.files import is_pattern
    from opereg.base.memo import Memo
    from opereg.contracts.estimate import Bounds, Finding
    from opereg.contracts.predictions import Model
    from opereg.contracts.tags import Tags
    from opereg.data.densities import TAILS, why_no_ratio
    from opereg.data.policies.actions import action_columns, combinations, known_actions
    from opereg.data.policies.discrete import SUM_TOLERANCE, table_policy, table_rows
    from opereg.data.policies.partial import plain_labels
    from opereg.data.trajectories import PROBABILITY_TOLERANCE
    from opereg.io import recording_file
    from opereg.io.forms import Forms, one_hot
    from opereg.io.frames import to_table
    from opereg.io.parquet_files import (
        RENUMBERED,
        File,
        NotInBlocks,
        Span,
        Split,
        batch_rows,
        between,
        bounds_of,
        files_of,
        natural,
        survey,
    )
    from opereg.io.policies import array_policy
    from opereg.io.storage import is_parquet
    from opereg.stats.diagnostics import ENOUGH_EFFECTIVE, FEWEST_EFFECTIVE, MOSTLY_UNSEEN
    from opereg.stats.inference import interval, standard_error
    from opereg.stats.support import uncorrected

_HOMES = {
    "analyses.base": "Analysis",
    "base.arrays": "Additive Array Observations chunks concatenate count distinct divide "
    "fingerprints group leaves map_leaves scramble take",
    "base.checks": "check_choice check_count check_number check_share",
    "base.errors": "StepError import_extra",
    "base.files": "is_pattern",
    "base.memo": "Memo",
    "contracts.estimate": "Bounds Finding",
    "contracts.predictions": "Model",
    "contracts.tags": "Tags",
    "data.densities": "TAILS why_no_ratio",
    "data.policies.actions": "action_columns combinations known_actions",
    "data.policies.discrete": "SUM_TOLERANCE table_policy table_rows",
    "data.policies.partial": "plain_labels",
    "data.trajectories": "PROBABILITY_TOLERANCE",
    "io": "recording_file",
    "io.forms": "Forms one_hot",
    "io.frames": "to_table",
    "io.parquet_files": "File NotInBlocks RENUMBERED Span Split batch_rows between bounds_of "
    "files_of natural survey",
    "io.policies": "array_policy",
    "io.storage": "is_parquet",
    "stats.diagnostics": "ENOUGH_EFFECTIVE FEWEST_EFFECTIVE MOSTLY_UNSEEN",
    "stats.inference": "interval standard_error",
    "stats.support": "uncorrected",
}

__all__, __getattr__ = lazy_exports(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
