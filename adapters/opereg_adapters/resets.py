"""Whether the environment was reset at the end flags of flat arrays, as the observations show.

D4RL's AntMaze flags every step near the goal as terminal, and Maze2d flags each goal as a timeout.
Neither resets there, so the next row is no initial state.
"""

import numpy as np

from opereg import InputError
from opereg.plugin import Array, Observations, leaves, take

MOST_ROWS = 2000
"""The test reads at most this many rows of each kind."""
SIGN_TEST_Z = 4.0

_AS_FLAGGED = "or start an episode after every flag with --column resets= (columns={'resets': ''})."


def rows_in_episodes(
    observations: Observations, terminals: Array, timeouts: Array, notes: list[str]
) -> Array | None:
    """(N,) marks on the rows from each reset to its first terminal, or None if that is all rows."""
    flags = terminals & ~timeouts, timeouts, ~(terminals | timeouts)
    terminal, timeout, inner = (np.flatnonzero(flag[:-1]) for flag in flags)
    if _runs_on(observations, timeout, np.roll(timeout, len(timeout) // 2), inner):
        raise InputError(
            "the observations run on through the timeouts, as in D4RL's Maze2d, so the environment "
            "was not reset there and the next rows are not initial states. Give next_observations "
            f"and initial_observations, {_AS_FLAGGED}"
        )
    others = timeout, np.roll(terminal, len(terminal) // 2)
    if not any(_runs_on(observations, terminal, other, inner) for other in others):
        return None
    finding = (
        "observations run on through the terminals, as in D4RL's AntMaze, so the environment was "
        "not reset there"
    )
    if not timeouts.any():
        raise InputError(
            f"the {finding}. Mark the last step of each run in timeouts, {_AS_FLAGGED}"
        )
    earlier = np.cumsum(terminals) - terminals
    at_reset = np.maximum.accumulate(np.where(np.append(False, timeouts[:-1]), earlier, 0))
    kept = earlier == at_reset
    notes.append(
        f"The {finding}. Each episode ends at its first terminal, and the {(~kept).sum()} steps "
        "from there to the next timeout are left out."
    )
    return kept


def _runs_on(observations: Observations, flagged: Array, others: Array, inner: Array) -> bool:
    """Whether the moves after the `flagged` rows are steps like those after the `inner` ones.

    They must be no longer. And since a reset forgets the last observation, it would land as near to
    it as the reset after one of the `others` does: a sign test must reject that.
    """
    pairs = min(len(flagged), len(others), MOST_ROWS)
    if pairs < SIGN_TEST_Z**2 or len(inner) == 0:
        return False
    flagged, others, inner = _spread(flagged, pairs), _spread(others, pairs), _spread(inner)

    def moves(origins: Array, rows: Array) -> Array:
        return np.abs(_vectors(observations, rows + 1) - _vectors(observations, origins))

    step = np.quantile(moves(inner, inner), 0.9, axis=0)
    own, other = moves(flagged, flagged), moves(flagged, others)
    if (np.median(own, axis=0) > 2 * step).any():
        return False
    moving = step > 0  # what is fixed in an episode may also be fixed in one person's next
    lead = ((other**2 - own**2)[:, moving] / step[moving] ** 2).sum(axis=1)
    nearer, further = (lead > 0).sum(), (lead < 0).sum()
    return bool(
        nearer > 3 * further and nearer - further >= SIGN_TEST_Z * (nearer + further) ** 0.5
    )


def _spread(rows: Array, size: int = MOST_ROWS) -> Array:
    """At most `size` of the rows, evenly spaced."""
    return rows[np.linspace(0, len(rows) - 1, min(size, len(rows))).astype(int)]


def _vectors(observations: Observations, rows: Array) -> Array:
    """(n, d) the numbers at `rows`, less any images and text."""
    usable = tuple(it for it in leaves(observations) if it.ndim <= 2 and it.dtype.kind in "biuf")
    return np.column_stack([np.empty((len(rows), 0)), *take(usable, rows)])
