"""Stable-Baselines3's saved models, and the VecNormalize statistics that they leave out."""

from __future__ import annotations

import json
import pickle
import zipfile
from os import PathLike
from pathlib import Path
from typing import Any

from opereg import InputError
from opereg.plugin import import_extra
from opereg_adapters.sb3.traces import was_normalised

_TELLTALES = {
    "clip_range": "PPO",
    "gae_lambda": "A2C",
    "exploration_rate": "DQN",
    "target_entropy": "SAC",
    "policy_delay": "TD3",
}
"""A file does not name its algorithm. The first of these settings that it holds does."""

_FOR_ACTING: dict[str, Any] = {
    "buffer_size": 1,
    "replay_buffer_class": None,
    "replay_buffer_kwargs": {},
    "learning_rate": 0.0,
    "lr_schedule": None,
    "clip_range": 0.0,
    "clip_range_vf": None,
    "seed": None,
    "verbose": 0,
}
"""No big buffer, no schedules pickled by another Python, and no reseeding of global generators."""


def load_model(path: Path) -> Any:
    sb3 = import_extra("stable_baselines3", "sb3")
    try:
        with zipfile.ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
        if not data["policy_class"].get("__module__", "").startswith("sb3_contrib"):
            name = next(name for key, name in _TELLTALES.items() if key in data)
            return getattr(sb3, name).load(path, device="cpu", custom_objects=_FOR_ACTING)
    except Exception as error:  # unpickling may raise anything
        raise InputError(
            f"Stable-Baselines3 cannot load this model ({type(error).__name__}: {error}). "
            "Write it with model.save(path)."
        ) from error
    raise InputError("this model is from sb3_contrib. Write it as a function of the observations.")


def statistics_for(model: Any, given: Any) -> Any:
    """The VecNormalize to apply: the given one or its file, else the model's own, else None."""
    if given == "none":
        return None
    if given is None:
        own = model.get_vec_normalize_env()
        if own is None and (shown := was_normalised(model)) is not False:
            doubt = "was trained under" if shown else "does not show whether it was trained under"
            raise InputError(
                f"this {type(model).__name__} {doubt} VecNormalize, whose statistics are not saved "
                "with it. Give their file, or none if the logged observations need no normalising: "
                'as in opereg.greedy(model, vecnormalize="none"), or --vecnormalize none.'
            )
        return own
    found = _unpickle(Path(given).expanduser()) if isinstance(given, str | PathLike) else given
    if not hasattr(type(found), "normalize_obs"):
        raise InputError(
            f"vecnormalize is a {type(found).__name__}. Give a VecNormalize or its saved file."
        )
    return found


def _unpickle(path: Path) -> Any:
    try:
        return pickle.loads(path.read_bytes())
    except Exception as error:  # unpickling may raise anything
        raise InputError(
            f"cannot load the statistics in {path} ({type(error).__name__}: {error}). "
            "Give the file that VecNormalize's save wrote."
        ) from error
