"""Stable-Baselines3's saved models."""

from __future__ import annotations

import json
import zipfile
from pathlib import Path
from typing import Any

from opereg import InputError
from opereg.plugin import import_extra

_HYPERPARAMETERS = {
    "clip_range": "PPO",
    "cg_max_steps": "TRPO",
    "gae_lambda": "A2C",
    "exploration_rate": "DQN",
    "target_entropy": "SAC",
    "policy_delay": "TD3",
}
"""A file does not name its algorithm. The first of these hyperparameters that it holds does."""

RECURRENT, MASKABLE = "sb3_contrib.common.recurrent", "sb3_contrib.common.maskable"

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


def load_model(path: Path) -> tuple[Any, str]:
    """The model, and the name of the algorithm that trained it."""
    sb3 = import_extra("stable_baselines3", "sb3")
    try:
        with zipfile.ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
        if name := _contrib_algorithm(data):
            loader = getattr(import_extra("sb3_contrib", "sb3"), name)
            return loader.load(path, device="cpu", custom_objects=_FOR_ACTING), name
        if not data["policy_class"].get("__module__", "").startswith("sb3_contrib"):
            name = next(name for key, name in _HYPERPARAMETERS.items() if key in data)
            if name == "TD3" and (data["policy_delay"], data["target_noise_clip"]) == (1, 0):
                name = "DDPG"
            loader = sb3.A2C if name == "TRPO" else getattr(sb3, name)  # both have one policy class
            return loader.load(path, device="cpu", custom_objects=_FOR_ACTING), name
    except InputError:
        raise
    except Exception as error:  # unpickling may raise anything
        raise InputError(
            f"Stable-Baselines3 cannot load this model ({type(error).__name__}: {error}). "
            "Write it with model.save(path)."
        ) from error
    raise InputError(
        "of sb3_contrib's models, only RecurrentPPO, MaskablePPO and TRPO are read. Write this one "
        "as a function of the observations."
    )


def _contrib_algorithm(data: dict[str, Any]) -> str | None:
    """By the bases of the policy's class, which may be the user's own."""
    from stable_baselines3.common.save_util import json_to_data

    kind = json_to_data(json.dumps({"class": data["policy_class"]}))["class"]
    homes = {base.__module__.rpartition(".")[0] for base in kind.__mro__}
    return "RecurrentPPO" if RECURRENT in homes else "MaskablePPO" if MASKABLE in homes else None
