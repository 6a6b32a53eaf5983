"""`opereg inspect`."""

import json
from collections.abc import Iterator
from typing import Any

import click

from opereg.api.inspection import inspect
from opereg.cli.log_files import column_option
from opereg.cli.tables import print_blocks, table

_MOST_ACTIONS = 10
_SPREADS = {
    "lengths": "Episode length",
    "rewards": "Reward",
    "returns": "Undiscounted return",
    "propensities": "Propensity",
    "weights": "Sampling weight",
}


@click.command("inspect")
@click.argument("logs")
@column_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, not tables.")
def command(logs: str, columns: dict[str, str], as_json: bool) -> None:
    """Describe LOGS: what they hold, how they were read, and what will matter to evaluate."""
    summary = inspect(logs, columns)
    if as_json:
        click.echo(json.dumps(summary, indent=2, allow_nan=False))
        return
    spreads = [
        (title, *map(_number, summary[key].values()))
        for key, title in _SPREADS.items()
        if summary[key]
    ]
    problems = [("Problem", problem) for problem in summary["problems"]]
    size = f"{summary['n_episodes']:,} episodes, {summary['n_steps']:,} steps"
    print_blocks(
        [
            table(("Logs", size), [*_facts(summary), *(problems or [("Problems", "none found")])]),
            table(("", *summary["lengths"]), spreads),
        ]
    )


def _facts(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if units := summary["n_units"]:
        yield "Units", f"{units:,}, by which intervals are clustered"
    yield "Observations", "\n".join(map(_space, summary["observations"]))
    if starts := summary["n_initial_observations"]:
        yield "Starts", f"{starts:,} initial observations"
    counts = summary["actions"]["counts"]
    yield "Actions", _shares(counts, summary["n_steps"]) if counts else _space(summary["actions"])
    if len(ranges := summary["actions"]["ranges"] or ()) > 1:
        shown = [f"{_number(low)} to {_number(high)}" for low, high in ranges]
        yield "Action ranges", _some(shown[:_MOST_ACTIONS], len(ranges))
    endings = "{terminated:,} terminated, {truncated:,} truncated; {final_observations:,} with"
    yield "Endings", f"{endings.format_map(summary)} a final observation"
    if unobserved := summary["unobserved"]:
        yield "Outcomes", f"missing at the last step of {unobserved:,} episodes"
    yield "Horizon", f"{summary['horizon']} by default ({summary['horizon_origin']})"
    if summary["has_target"]:
        yield "Target", "its probabilities are in the logs, so --policy may be left out"
    yield from (("Note", note) for note in summary["notes"])


def _space(space: dict[str, Any]) -> str:
    parts = [f"{space['name']}: {space['dtype']}"]
    if space["shape"]:
        parts.append(f"shape {tuple(space['shape'])}")
    if space["min"] is not None or space["max"] is not None:
        parts.append(f"from {_number(space['min'])} to {_number(space['max'])}")
    if space["distinct"]:
        parts.append(f"{space['distinct']:,} distinct")
    return ", ".join(parts)


def _shares(counts: list[dict[str, Any]], n_steps: int) -> str:
    common = sorted(counts, key=lambda item: -item["steps"])[:_MOST_ACTIONS]
    shares = [f"{item['action']!r} ({100 * item['steps'] / n_steps:.3g}%)" for item in common]
    return f"{len(counts):,} distinct: {_some(shares, len(counts))}"


def _some(shown: list[str], total: int) -> str:
    return ", ".join(shown) + (f", and {total - len(shown):,} more" if total > len(shown) else "")


def _number(value: float | None) -> str:
    if value is None:
        return "infinite"
    return f"{value:,}" if isinstance(value, int) else f"{value:,.5g}"
