"""The built-in adapters."""

from opereg import Spec, hookimpl


@hookimpl
def opereg_adapters() -> list[Spec]:
    return [
        Spec(
            "arrays",
            "opereg_adapters.flat_arrays:FlatArrays",
            "Logs: a dict or .npz file of flat arrays with D4RL's keys",
        ),
        Spec(
            "d3rlpy-logs",
            "opereg_adapters.d3rlpy_logs:D3rlpyLogs",
            "Logs: a d3rlpy dataset, in memory or as .h5",
        ),
        Spec(
            "d3rlpy-policy",
            "opereg_adapters.d3rlpy_policy:D3rlpyPolicy",
            "Policy: a discrete d3rlpy algorithm, in memory or as .d3",
        ),
        Spec(
            "policy-table",
            "opereg_adapters.tables:PolicyTable",
            "Policy: probabilities with one row for each state, as a table or .npy",
        ),
        Spec(
            "table",
            "opereg_adapters.tables:Table",
            "Logs: CSV, Parquet, JSON Lines or a data frame, with one row for each step",
        ),
    ]
