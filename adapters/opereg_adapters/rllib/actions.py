"""RLlib's actions and propensities, in the environment's terms."""

import numpy as np

from opereg import InputError, Normal
from opereg.plugin import Array
from opereg_adapters.steps import is_whole

LOGP_TOLERANCE = 1e-3
"""How far single precision may leave a log density from the one that its parameters give."""


def restate_actions(arrays: dict[str, Array], bounds: str | None, notes: list[str]) -> None:
    """Put right the actions in `arrays`, and leave it one true key of propensities, or none."""
    actions, parameters = arrays["actions"], arrays.pop("action_dist_inputs", None)
    continuous = actions.dtype.kind == "f" and (actions.ndim > 1 or not is_whole(actions).all())
    _drop_placeholders(arrays, continuous, notes)
    if not continuous and bounds not in (None, "none"):
        raise InputError(
            "the actions are discrete, so they have no bounds. Leave action_bounds out."
        )
    if continuous and bounds != "none":
        actions = actions.reshape(len(actions), -1).astype(np.float64)
        _unsquash(arrays, actions, *_parsed(bounds, actions.shape[1]), parameters, notes)


def _drop_placeholders(arrays: dict[str, Array], continuous: bool, notes: list[str]) -> None:
    """Epsilon-greedy, random and noise exploration log probability 1 for whatever they do."""
    if "action_logp" in arrays and "action_prob" in arrays:
        logp, probability = arrays["action_logp"], arrays.pop("action_prob")
        with np.errstate(divide="ignore", invalid="ignore"):  # the table refuses these by row
            arrays["action_logp"] = np.where(logp == 0, np.log(probability), logp)
    for key, certain in ("action_logp", 0), ("action_prob", 1):
        # A confident policy's probability may round to 1 at some steps, but a density does not.
        if key in arrays and (np.any if continuous else np.all)(arrays[key] == certain):
            del arrays[key]
            notes.append(
                f"{key} is left out: it holds {certain}, which RLlib logs for exploration that it "
                "has no probability for."
            )


def _parsed(bounds: str | None, width: int) -> tuple[Array, Array]:
    """(d,) the lowest and highest action."""
    advice = (
        "Give the environment's bounds, as in --column action_bounds=-2:2 (columns="
        "{'action_bounds': '-2:2'}), or -1:1,0:5 for each dimension. If the environment took the "
        "actions as they are logged, give action_bounds=none."
    )
    if bounds is None:
        raise InputError(
            "RLlib logs continuous actions normalised to the range -1 to 1, unless "
            f"normalize_actions was off, which its files do not show. {advice}"
        )
    try:
        pairs = np.array([pair.split(":") for pair in str(bounds).split(",")], np.float64)
        low, high = np.broadcast_to(pairs, (width, 2)).T
        if not (np.isfinite(pairs).all() and (low < high).all()):
            raise ValueError("no finite range")
    except ValueError as error:
        problem = f"action_bounds={bounds} gives no range for actions of size {width}."
        raise InputError(f"{problem} {advice}") from error
    return low, high


def _unsquash(
    arrays: dict[str, Array],
    actions: Array,
    low: Array,
    high: Array,
    parameters: Array | None,
    notes: list[str],
) -> None:
    """Unsquash (N, d) actions from [-1, 1] to the bounds and clip them, as RLlib did to act."""
    half = (high - low) / 2
    arrays["actions"] = (low + half * (actions + 1)).clip(low, high)
    notes.append("The actions were scaled back from [-1, 1], and clipped to action_bounds.")
    if "action_prob" in arrays:
        with np.errstate(divide="ignore", invalid="ignore"):
            arrays["action_logp"] = np.log(arrays.pop("action_prob"))
    if (logp := arrays.pop("action_logp", None)) is None:
        return
    if parameters is not None and parameters.shape[1:] == (2 * len(low),):
        mean, log_deviation = np.split(parameters.astype(np.float64), 2, axis=1)
        deviation = np.exp(log_deviation)
        # The median, since a tiny deviation magnifies the rounding of some actions.
        if np.median(abs(Normal(mean, deviation).log_density(actions) - logp)) < LOGP_TOLERANCE:
            acted = Normal(low + half * (mean + 1), half * deviation, low, high)
            arrays["action_logp"] = acted.log_density(arrays["actions"])
            return
    if (abs(actions) <= 1).all():
        arrays["action_logp"] = logp - np.log(half).sum()
    else:
        notes.append(
            "The propensities are left out: that of a clipped action is the mass beyond the bound, "
            "and action_dist_inputs gives no Gaussian to find it from."
        )
