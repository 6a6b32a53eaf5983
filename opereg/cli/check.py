"""`opereg check`."""

import json
import sys
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path

import click

from opereg.base.errors import InputError
from opereg.cli.tables import print_blocks, table
from opereg.components import registry
from opereg.components.discovery import KINDS, discover
from opereg.testing.suite import Outcome, checks_of, outcomes_of


@click.command("check")
@click.argument("name")
@click.option("--kind", type=click.Choice(KINDS), help="Which one, where kinds share the name.")
@click.option(
    "--sample",
    "samples",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="A file that the adapter should read. May be repeated.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
def command(name: str, kind: str | None, samples: tuple[Path, ...], as_json: bool) -> None:
    """Test that the component NAME keeps the contracts, and does what it claims.

    NAME may have options, as in drl:clip=20. The exit status is 1 if a check fails.
    """
    entries = discover().entries if kind is None else registry.specs(kind)
    found = registry.matches(name.partition(":")[0].strip(), entries, kind or "component")
    kinds = [it for it in KINDS if any(entry.kind == it for entry in found)]
    if samples and "adapter" not in kinds:
        raise InputError(f"--sample is for adapters, and {name} is not one. Leave it out.")
    # What a component prints must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        results = {it: outcomes_of(checks_of(it, name, samples)) for it in kinds}
    passed = all(it.status != "failed" for outcomes in results.values() for it in outcomes)
    if as_json:
        checks = [{"kind": each, **it._asdict()} for each in kinds for it in results[each]]
        click.echo(json.dumps({"name": name, "passed": passed, "checks": checks}, indent=2))
    else:
        print_blocks([_block(f"{it} {name}", outcomes) for it, outcomes in results.items()])
    sys.exit(0 if passed else 1)


def _block(title: str, outcomes: list[Outcome]) -> str:
    counts = Counter(outcome.status for outcome in outcomes)
    summary = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    rows = [(check, status.replace("failed", "FAILED"), why) for check, status, why in outcomes]
    return f"{table(('Check', 'Result', 'Why'), rows)}\n\n{title}: {summary}"
