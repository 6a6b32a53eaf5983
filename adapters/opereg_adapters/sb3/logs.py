"""Stable-Baselines3's replay buffers as logs. Reading imports neither that library nor torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from opereg import InputError, Trajectories
from opereg.plugin import Array, Observations, map_leaves, take
from opereg_adapters import steps
from opereg_adapters.inert_pickles import unpickle
from opereg_adapters.tables.adapters import Table

_HOMES = ("stable_baselines3.common.buffers", "stable_baselines3.common.base_class")
SCALING_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Sb3Logs:
    """A ReplayBuffer or DictReplayBuffer, an off-policy model, or `save_replay_buffer`'s file.

    Attributes:
        scaled_actions: whether continuous actions are stored scaled to [-1, 1], as `learn` does.
    """

    scaled_actions: bool = True

    def reads(self, source: Any) -> bool:
        if not isinstance(source, Path):
            return any(cls.__module__ in _HOMES for cls in type(source).__mro__)
        if not source.is_file():
            return False
        with source.open("rb") as file:
            head = file.read(512)
        return head.startswith(b"\x80") and b"buffer_size" in head  # a buffer's first attribute

    def read(self, source: Any, columns: Mapping[str, str]) -> Trajectories:
        if columns:
            raise InputError("a replay buffer has no columns to map. Leave the mapping out.")
        if not isinstance(source, Path):
            return self._logs(getattr(source, "replay_buffer", source), live=True)
        with source.open("rb") as file:
            try:
                return self._logs(unpickle(file), live=False)
            except (InputError, MemoryError):
                raise
            except Exception as error:  # pickle names no fixed set of errors for damaged data
                raise InputError(
                    f"not a sound replay buffer ({error}). Write it again with save_replay_buffer."
                ) from error

    def _logs(self, buffer: Any, live: bool) -> Trajectories:
        """A `live` buffer may yet be written to, so the logs must not share its memory."""
        _check(buffer)
        notes = [
            "Read as a Stable-Baselines3 replay buffer, which keeps no propensities and mixes "
            "the policies of all stages of training."
        ]
        seen = _observations(buffer.observations, buffer.observation_space)
        following = None
        if not buffer.optimize_memory_usage:
            following = _observations(buffer.next_observations, buffer.observation_space)
        rows, ends = _episodes(buffer, seen, following, notes)
        offsets = steps.offsets_of(ends)
        last = rows[offsets[1:] - 1]
        is_contiguous = not live and (np.diff(rows) == 1).all()
        kept = slice(rows[0], rows[-1] + 1) if is_contiguous else rows
        actions = _take(buffer.actions, kept)
        return Trajectories(
            observations=_take(seen, kept),
            rewards=_take(buffer.rewards, kept),
            offsets=offsets,
            final_observations=None if following is None else _take(following, last),
            **_endings(buffer, offsets, last, notes),
            **self._actions(actions, buffer.action_space, notes),
            notes=tuple(notes),
        )

    def _actions(self, actions: Array, space: Any, notes: list[str]) -> dict[str, Any]:
        if hasattr(space, "nvec"):
            return steps.counted_actions(actions, space.nvec, getattr(space, "start", 0))
        if type(space).__name__ == "MultiBinary":
            return steps.counted_actions(actions, np.full(actions.shape[1], 2), 0)
        if hasattr(space, "n"):
            return steps.counted_actions(actions, space.n, getattr(space, "start", 0))
        low, high = np.ravel(space.low), np.ravel(space.high)
        if not self.scaled_actions or ((low == -1) & (high == 1)).all():
            return {"actions": actions}
        if np.abs(actions).max() > 1 + SCALING_TOLERANCE or np.isinf(high - low).any():
            notes.append("The actions cannot have been scaled to [-1, 1], and stay as stored.")
            return {"actions": actions}
        notes.append("The actions were scaled back from [-1, 1] to the environment's bounds.")
        return {"actions": low + 0.5 * (actions + 1) * (high - low)}


def _check(buffer: Any) -> None:
    if hasattr(buffer, "rollout_buffer") or hasattr(buffer, "gae_lambda"):
        raise InputError(
            "a RolloutBuffer, as PPO and A2C keep, is not a log: its actions are unclipped and "
            "its rewards include value estimates. Log the policy with opereg.collect."
        )
    if buffer is None or not (buffer.full or buffer.pos):
        raise InputError(
            "the replay buffer is empty; a saved model does not include it. Give the file that "
            "save_replay_buffer wrote."
        )


def _observations(stored: Observations, space: Any) -> Observations:
    """(slots, envs, ...) observations, less the axis that a buffer adds to discrete ones."""
    if isinstance(stored, dict):
        return {key: _observations(part, space.spaces[key]) for key, part in stored.items()}
    return stored[..., 0] if type(space).__name__ == "Discrete" else stored


def _take(stored: Observations, rows: Array | slice) -> Observations:
    """The values at `rows`, each slot * envs + env, of (slots, envs, ...) arrays."""
    flat = map_leaves(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), stored)
    if isinstance(rows, slice):
        return take(flat, rows)
    return map_leaves(lambda leaf: leaf.take(rows, axis=0), flat)  # quicker than indexing


def _episodes(
    buffer: Any, seen: Observations, following: Observations, notes: list[str]
) -> tuple[Array, Array]:
    """(N,) the rows of episodes that have their start, in order, and (N,) marks on last steps."""
    size, envs = buffer.dones.shape
    slots = np.roll(np.arange(size), -buffer.pos) if buffer.full else np.arange(buffer.pos)
    ends = (buffer.dones[slots] != 0).T
    ends[:, -1] = True
    if following is not None:  # a second `learn` resets the environments, and sets no flag
        jumped = np.array([_jumps(seen, following, env, slots) for env in range(envs)])
        ends = steps.add_breaks(ends.ravel(), jumped.ravel()[:-1], notes).reshape(envs, -1)
    kept = np.ones_like(ends)
    if buffer.full:
        kept = np.arange(size) > ends.argmax(axis=1)[:, None]
        if not kept.any():
            raise InputError(
                "the buffer is full, and no episode is known to start in it. Train with a "
                "buffer_size that holds several episodes."
            )
        notes.append(
            "The buffer is full, so each environment's oldest episode may have lost its start: "
            f"those {(~kept).sum()} steps are left out."
        )
    return (slots * envs + np.arange(envs)[:, None])[kept], ends[kept]


def _jumps(seen: Observations, following: Observations, env: int, slots: Array) -> Array:
    """For each of `slots`, whether the next one in the ring does not continue it."""
    pair = map_leaves(lambda leaf: leaf[: len(slots), env], (seen, following))
    wrapped = steps.jumps(*take(pair, np.array([-1, 0])))
    return np.append(steps.jumps(*pair), wrapped)[slots]


def _endings(buffer: Any, offsets: Array, last: Array, notes: list[str]) -> dict[str, Any]:
    done = _take(buffer.dones, last) != 0
    if buffer.handle_timeout_termination:
        return {"terminated": done & (_take(buffer.timeouts, last) == 0)}
    import pyarrow as pa  # slow to import, and every source is offered to this adapter

    # With one flag for both kinds of ending, the rule of tables decides.
    flags = np.zeros(offsets[-1], bool)
    flags[offsets[1:] - 1] = done
    episode = np.repeat(np.arange(len(done)), np.diff(offsets))
    blank = np.zeros(len(flags), np.int64)
    table = pa.table({"episode": episode, "done": flags, "action": blank, "reward": blank})
    judged = Table().read(table, {})
    limit = judged.time_limit
    notes.append(
        "The buffer does not tell timeouts from terminations. "
        + (f"Episodes of {limit} steps count as timeouts." if limit else "No limit shows in it.")
    )
    return {"terminated": judged.terminated, "time_limit": limit}
