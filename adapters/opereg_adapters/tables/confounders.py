"""Unused columns that hold part of the state, or sampling weights, judged by their cells."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from opereg import Trajectories
from opereg.plugin import Array, take
from opereg_adapters.steps import changes_within
from opereg_adapters.tables import unused
from opereg_adapters.tables.columns import Columns, how_to_map, listing, spelling
from opereg_adapters.tables.dependence import (
    BINS,
    Residual,
    codes_of,
    coordinates,
    matrix,
    quantile_bins,
)
from opereg_adapters.tables.sheet import Sheet

FEWEST_ROWS = 10
WEIGHT_NAME = re.compile(
    r"(.*_)?(sampl\w*|survey|design|case|row|episode|freq\w*|inverse\w*)_?(weights?|wg?t|w)|"
    r"weights|wgt|(down_?|sub_?)?sampl(e|ing)_(rate|prob\w*|fraction)"
)


def check_state(sheet: Sheet, columns: Columns, logs: Trajectories) -> None:
    """Ask about confounders: columns that predict both the logger's choice and what follows it.

    One that predicts only one of the two biases nothing. The sheet's rows are those of the logs.
    """
    rows = _sample(logs)
    if "obs" in columns.set_aside or len(rows) < FEWEST_ROWS:
        return
    owners = logs.episode_ids if logs.units is None else logs.units
    clusters = codes_of(owners[logs.episodes[rows]])
    actions, step = logs.actions[rows], logs.steps[rows].astype(float)
    taken = codes_of(actions) if logs.discrete else quantile_bins(actions[:, 0])
    seen = coordinates(take(logs.observations, rows))
    given = [step] if logs.discrete else [step, *actions.T]
    if logs.loggers is not None:  # which accounts for propensities that differ
        seen = [*seen, *coordinates(logs.loggers[logs.episodes[rows]])]
    if logs.log_propensities is None:
        target = matrix([taken] if logs.discrete else list(actions.T))
        choice = Residual(target, clusters, 0 * taken, seen, [step])
    elif np.ptp(logged := logs.log_propensities[rows]) > 0:
        choice = Residual(matrix([logged]), clusters, taken, seen, given)
    else:
        return
    suspects = {
        column: codings
        for column in columns.unexplained(sheet)
        if any(map(choice.depends_on, codings := _codings(sheet.only(column).take(rows), step)))
    }
    if not suspects:
        return
    if logs.log_propensities is None:  # what follows from the reward predicts the action too
        beyond = Residual(target, clusters, 0 * taken, seen, [step, logs.rewards[rows]])
        suspects = {i: its for i, its in suspects.items() if any(map(beyond.depends_on, its))}
    outcomes = []
    going_on = np.flatnonzero(step + 1 < logs.lengths[logs.episodes[rows]])
    for some, outcome in (
        (np.arange(len(rows)), [logs.rewards[rows]]),
        (going_on, coordinates(take(logs.observations, rows[going_on] + 1))),
    ):
        if len(some) >= FEWEST_ROWS:
            state, more = ([it[some] for it in part] for part in (seen, given))
            residual = Residual(matrix(outcome), clusters[some], taken[some], state, more)
            outcomes.append((some, residual))
    names = [
        sheet.names[column]
        for column, codings in suspects.items()
        if any(outcome.depends_on(it[some]) for some, outcome in outcomes for it in codings)
    ]
    if names:
        mapped = [sheet.names[column] for column in columns.positions.get("obs", [])] + names
        advice = f"If that was known before the action, use {how_to_map('obs', ','.join(mapped))}"
        if columns.wide:
            advice = "Add each to obs, at the first stage before whose action it was known"
        raise unused.question(
            f"the {'action' if logs.log_propensities is None else 'propensity'}, and what follows "
            f"the action, both depend on what the observation leaves out: {listing(names)}",
            advice,
            *names,
        )


def check_weights(sheet: Sheet, columns: Columns, logs: Trajectories) -> None:
    """Ask about positive numbers, one for each episode, that would undo unequal sampling."""
    if "weight" in columns or "weight" in columns.set_aside:
        return
    episodes = np.unique(logs.episodes[_sample(logs)])
    if len(episodes) < 2:
        return
    returns = logs.returns()[episodes]
    for column in columns.unexplained(sheet):
        name, cells = sheet.names[column], sheet.only(column)
        weights = (
            None if cells.holds_dates(0) else unused.numbers(cells.take(logs.offsets[episodes]))
        )
        if weights is None or not weights.min() > 0 or np.ptp(weights) == 0:
            continue
        reason = next(
            _signs_of_weights(name, weights, returns, len(episodes) == logs.n_episodes), ""
        )
        every = unused.numbers(cells) if reason else None
        if every is not None and not changes_within(every, logs.offsets).any():
            advice = f"If it is, use {how_to_map('weight', name)}"
            if weights.max() <= 1:
                advice += ", after inverting it if it holds the probabilities of being kept"
            doubt = f"column {name!r} may be a sampling weight, since {reason}"
            raise unused.question(doubt, advice, name)


def _signs_of_weights(name: str, weights: Array, returns: Array, whole: bool) -> Iterator[str]:
    if WEIGHT_NAME.fullmatch(spelling(name)):
        yield "it is called so"
    if len(weights) < 3 * FEWEST_ROWS:
        return
    if (
        whole
        and weights.max() < len(weights)
        and abs(weights.mean() - 1) < 1e-5
        and len(np.unique(weights)) > 3
    ):
        yield "its mean is exactly 1"
    levels, codes, counts = np.unique(weights, return_inverse=True, return_counts=True)
    if len(levels) > 2 * BINS or counts.min() < FEWEST_ROWS:
        return
    # Each stratum of the outcome has its own weight, as in a case-control study.
    ordered = codes[np.lexsort((codes, returns))]
    by_outcome = np.count_nonzero(np.diff(ordered)) < len(levels)
    is_scale = len(levels) > 2 and (np.diff(levels) == 1).all()  # such as grades 1 to 5
    if by_outcome and not is_scale and codes_of(returns, codes).max() == codes_of(returns).max():
        yield "the outcome sets its value"
    elif 1 in (levels[0], levels[-1]) and (levels[1:] / levels[:-1] >= 2).all() and levels[-1] != 2:
        clusters = np.arange(len(codes))
        if Residual(matrix([returns]), clusters, 0 * clusters).depends_on(codes):
            yield "its few values are like rates of sampling, and go with the outcome"


def _sample(logs: Trajectories) -> Array:
    """The positions of some random steps that have an outcome."""
    size = min(logs.n_steps, unused.SAMPLE_ROWS)
    rows = np.sort(np.random.default_rng(0).choice(logs.n_steps, size, replace=False))
    return np.setdiff1d(rows, logs.offsets[1:][logs.lacks_outcome] - 1, assume_unique=True)


def _codings(cells: Sheet, step: Array) -> list[Array]:
    """A column's cells as labels, and as ranges. Times and counters are no part of a state."""
    codes = unused.codes(cells)
    if codes.max() == 0 or cells.holds_dates(0):
        return []
    labels = [codes] if codes.max() < len(codes) / 2 else []
    if (values := unused.numbers(cells)) is None:
        return labels
    starts = values[step == 0] if (step == 0).sum() >= FEWEST_ROWS else values
    is_clock = not labels and (np.diff(starts) >= 0).all()
    if is_clock or np.ptp(values - step) == 0:
        return []
    return labels + ([quantile_bins(values)] if codes.max() > BINS else [])
