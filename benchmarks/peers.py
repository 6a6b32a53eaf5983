"""Compare opereg with d3rlpy's FQE and SCOPE-RL, on the same logs and one thread.

Prints the rows named, by default all. `fqe` and `dice` take minutes; `agreement` fails unless
PDIS, DR and their self-normalised forms match SCOPE-RL's. Needs Linux and the extra d3rlpy. On
first use, SCOPE-RL is installed from PyPI in a virtual environment of its own.

Each ratio is the peer's figure over opereg's. Memory is what the work adds at its peak. FQE aims
at the unending value and the others at the time limit's, so each error is from its own truth.
"""

import json
import os
import subprocess
import sys
import tempfile
import venv
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import NamedTuple

import click
import peers_logs
from threadpoolctl import threadpool_limits

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "opereg", "scope-rl")
INSTALLS = (["torch==2.13.0"], ["scope-rl==0.2.1", "d3rlpy==2.8.1", "numpy==2.4.6"])
WORKER = Path(__file__).resolve().with_name("peers_worker.py")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
TOLERANCE = 1e-8


class Row(NamedTuple):
    """Two jobs of the worker, the least ratio of times that is wanted, and each job's truth."""

    label: str
    ours: str
    theirs: str
    wanted: int
    truths: tuple[str, str] = ("tabular", "tabular")


def from_arrays(name, wanted, ratio):
    label = f"{name.upper()} {wanted} from arrays / SCOPE-RL's"
    return Row(label, f"opereg_arrays {name} {wanted}", f"scope_arrays {name} {wanted}", ratio)


ROWS = {
    "fqe": Row(
        "Default on CartPole / d3rlpy's FQE",
        "opereg_cartpole",
        "d3rlpy_fqe",
        20,
        ("cartpole", "unending"),
    ),
    "dice": Row(
        "Default on CartPole / SCOPE-RL's DRL with DICE",
        "opereg_cartpole",
        "scope_dice",
        15,
        ("cartpole", "cartpole"),
    ),
    "dr": from_arrays("dr", "value", 2),
    "dr-interval": from_arrays("dr", "interval", 30),
    "drl": from_arrays("drl", "value", 2),
    "drl-interval": from_arrays("drl", "interval", 30),
    "tabular": Row(
        "Default on 1,000,000 tabular steps / SCOPE-RL's DR interval",
        "opereg_tabular",
        "scope_arrays dr interval",
        1,
    ),
}


def scope_python(home):
    """The interpreter of SCOPE-RL's environment, which is built unless it is there already."""
    python, record = home / "bin" / "python", home / "installed.json"
    if not record.exists() or record.read_text() != json.dumps(INSTALLS):
        click.echo(f"Installing SCOPE-RL in {home}", err=True)
        venv.create(home, with_pip=True, symlinks=True)
        for packages in INSTALLS:
            subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
        record.write_text(json.dumps(INSTALLS))  # last, so that an interrupted install goes on
    return python


@cache
def run(job, folder, home):
    python = scope_python(home) if job.startswith("scope") else sys.executable
    command = [python, WORKER, *job.split()]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | ONE_THREAD, capture_output=True, text=True
    )
    if done.returncode:
        raise click.ClickException(f"{job} failed:\n{done.stderr[-3000:]}")
    return json.loads((folder / "result.json").read_text())


def times(ours, theirs):
    return f"{theirs / ours:.1f}x" if theirs < 1000 * ours else "over 1000x"


def print_row(row, results, truths):
    errors = [abs(it["value"] - truths[key]) for it, key in zip(results, row.truths, strict=True)]
    figures = [it["seconds"] for it in results], [it["peak"] / 1e6 for it in results], errors
    cells = [f"{ours:.3g} / {theirs:.3g} | {times(ours, theirs)}" for ours, theirs in figures]
    click.echo(f"| {row.label} | {cells[0]} | {row.wanted}x | {cells[1]} | {cells[2]} |")


def check_agreement(ours, theirs):
    """`ours` holds each estimator's value from `from_arrays` and from `evaluate`."""
    gaps = {name: [abs(it - theirs[name]) for it in values] for name, values in ours.items()}
    click.echo("\n| Estimator | SCOPE-RL | Gap, `from_arrays` | Gap, `evaluate` |")
    click.echo("|---" * 4 + "|")
    for name, (direct, whole) in gaps.items():
        click.echo(f"| `{name}` | {theirs[name]:.10f} | {direct:.1e} | {whole:.1e} |")
    if apart := [name for name, pair in gaps.items() if not all(it <= TOLERANCE for it in pair)]:
        raise click.ClickException(f"more than {TOLERANCE} from SCOPE-RL: {', '.join(apart)}.")


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*ROWS, "agreement"]))
@click.option(
    "--environment",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=CACHE,
    help="The folder of SCOPE-RL's environment.",
)
def main(names, environment):
    names = names or [*ROWS, "agreement"]
    rows = [ROWS[name] for name in names if name in ROWS]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        with threadpool_limits(1), redirect_stdout(sys.stderr):
            truths = peers_logs.write_tabular(folder)
            if any("cartpole" in row.truths for row in rows):
                truths |= peers_logs.write_cartpole(folder)
        if rows:
            click.echo("| opereg / peer | CPU s | Ratio | Wanted | MB | Ratio | Error | Ratio |")
            click.echo("|---" * 8 + "|")
        for row in rows:
            print_row(row, [run(it, folder, environment) for it in (row.ours, row.theirs)], truths)
        if "agreement" in names:
            jobs = "opereg_values", "scope_values"
            check_agreement(*(run(job, folder, environment)["value"] for job in jobs))


if __name__ == "__main__":
    main()
