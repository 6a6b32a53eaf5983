"""The built-in adapters."""

from opereg import Spec, hookimpl

_ADAPTERS = [
    ("arrays", "flat_arrays:FlatArrays", "Logs: flat arrays in a dict or .npz"),
    ("d3rlpy-export", "d3rlpy.export:D3rlpyExport", "Writes logs as d3rlpy's .h5"),
    ("d3rlpy-logs", "d3rlpy.logs:D3rlpyLogs", "Logs: a d3rlpy dataset or its .h5"),
    ("d3rlpy-policy", "d3rlpy.policy:D3rlpyPolicy", "Policy: a d3rlpy model or its .d3"),
    ("d4rl", "d4rl_logs:D4rlLogs", "Logs: HDF5 with D4RL's keys"),
    ("dsjson", "vw.logs:Dsjson", "Logs: Vowpal Wabbit's DSJSON"),
    ("minari", "minari.logs:MinariLogs", "Logs: a Minari dataset, its id or its folder"),
    ("policy-table", "tables.adapters:PolicyTable", "Policy: a table or .npy of probabilities"),
    # Adapters are tried in order of name, so this one sees its files before "table" does.
    ("rllib", "rllib.logs:RllibLogs", "Logs: RLlib's JSON or Parquet output"),
    ("sb3-logs", "sb3.logs:Sb3Logs", "Logs: a Stable-Baselines3 replay buffer"),
    ("sb3-policy", "sb3.policy:Sb3Policy", "Policy: a Stable-Baselines3 model or its .zip"),
    ("sklearn-policy", "sklearn_policy:SklearnPolicy", "Policy: a scikit-learn model or pickle"),
    ("table", "tables.adapters:Table", "Logs: CSV, Excel, Parquet, other tables or a data frame"),
]
_OWN_FORMATS = [
    Spec("recording", "opereg.io.recording_file:Recordings", "Logs: a Recorder's files"),
    Spec("stored", "opereg.io.stored:Stored", "Logs: files from logs.save"),
]


@hookimpl
def opereg_adapters() -> list[Spec]:
    specs = [Spec(name, f"opereg_adapters.{home}", summary) for name, home, summary in _ADAPTERS]
    return specs + _OWN_FORMATS
