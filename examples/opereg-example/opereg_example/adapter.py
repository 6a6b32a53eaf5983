from pathlib import Path

from opereg import InputError


class Diary:
    """A .diary file has an episode on each line: steps, then "end" if it ended or "cut" if not.

    A step is state,action,reward,propensity. For example: 0,0,1.0,0.8 1,1,-0.5,0.4 cut
    """

    def reads(self, source):
        return isinstance(source, Path) and source.suffix == ".diary"

    def read(self, source, columns):
        # Every source is offered to this adapter, so only reading one imports anything heavy.
        import numpy as np

        from opereg import Trajectories

        if columns:
            raise InputError("a diary has no columns to map. Leave the mapping out.")
        lines = source.read_text(encoding="utf-8", errors="replace").splitlines()
        episodes = [_episode(line, number) for number, line in enumerate(lines, 1) if line.strip()]
        rows = np.array([step for steps, _ in episodes for step in steps]).reshape(-1, 4)
        return Trajectories(
            observations=rows[:, 0].astype(int),
            actions=rows[:, 1].astype(int),
            rewards=rows[:, 2],
            log_propensities=np.log(rows[:, 3]),
            offsets=np.cumsum([0, *(len(steps) for steps, _ in episodes)]),
            terminated=np.array([ended for _, ended in episodes]),
        )


def _episode(line, number):
    *words, ending = line.split()
    try:
        parts = (word.split(",") for word in words)
        steps = [(int(s), int(a), float(r), float(p)) for s, a, r, p in parts]
    except ValueError as error:
        raise InputError(
            f"line {number}: write steps as state,action,reward,propensity."
        ) from error
    if not steps or ending not in ("end", "cut"):
        raise InputError(f"line {number}: give one or more steps, and then end or cut.")
    return steps, ending == "end"
