"""`opereg list`. It imports no component, so it stays quick however many are installed."""

import atexit
import gc
from collections.abc import Sequence

import click

from opereg.cli.tables import print_blocks, table
from opereg.components.discovery import KINDS, PLURALS, Broken, Entry, discover
from opereg.components.registry import short_name, specs


@click.command("list")
@click.argument("kind", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
def command(kind: str | None, as_json: bool) -> None:
    """List the installed components, and any plugin that is broken.

    KIND is one of estimators, learners, environments, adapters and analyses. The default is all.
    """
    # Spares Python its garbage collection at exit, a tenth of this command's time.
    atexit.register(gc.freeze)
    kinds = KINDS if kind is None else [next((it for it in KINDS if PLURALS[it] == kind), kind)]
    components = {kind: specs(kind) for kind in kinds}
    (_print_json if as_json else _print_tables)(components, discover().broken)


def _print_json(components: dict[str, list[Entry]], broken: Sequence[Broken]) -> None:
    import json

    listing = {
        "components": [
            {**entry._asdict(), "built_in": entry.built_in}
            for entries in components.values()
            for entry in entries
        ],
        "broken": [plugin._asdict() for plugin in broken],
    }
    click.echo(json.dumps(listing, indent=2))


def _print_tables(components: dict[str, list[Entry]], broken: Sequence[Broken]) -> None:
    blocks = [
        table(
            (kind.capitalize(), "Summary", "Provider"),
            [(short_name(entry), entry.summary, _provider(entry)) for entry in entries],
        )
        for kind, entries in components.items()
    ]
    if broken:
        rows = [(plugin.entry_point, plugin.cause, _provider(plugin)) for plugin in broken]
        blocks.append(table(("Broken plugin", "Cause", "Provider"), rows, color="red"))
    print_blocks(blocks)


def _provider(item: Entry | Broken) -> str:
    built_in = isinstance(item, Entry) and item.built_in
    return "built-in" if built_in else f"{item.distribution} {item.version}"
