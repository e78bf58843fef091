"""The `statefit` command. Each command imports what it computes with only when it runs, so help is quick."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
import warnings
from importlib import util
from typing import Any

import click

from statefit import __version__
from statefit.basics.errors import DataError
from statefit.cli.compare import compare
from statefit.cli.demo import demo
from statefit.cli.fit import fit
from statefit.cli.inspect import inspect
from statefit.cli.modes import modes
from statefit.cli.plan import plan
from statefit.cli.response import response
from statefit.cli.simulate import simulate
from statefit.cli.terminal import printable, say
from statefit.cli.tune import tune


def _failure(error: Exception) -> click.ClickException:
    """The message for the user, with status 1 for bad data or a model that cannot be trusted, and 2 for a bad call."""
    from numpy.linalg import LinAlgError

    if isinstance(error, DataError | OSError):
        return click.ClickException(printable(str(error)))
    if isinstance(error, MemoryError):
        return click.ClickException("There is not enough memory. Use fewer channels, or fit with --stream.")
    if isinstance(error, ValueError | TypeError) and not isinstance(error, LinAlgError):
        return click.UsageError(printable(str(error)))
    return click.ClickException(
        printable(f"{type(error).__name__}: {error}. This is a fault in statefit; STATEFIT_DEBUG=1 shows where.")
    )


def _defer(*parts: str) -> None:
    """Let these parts of NumPy load on first use. SciPy fetches every name in NumPy, and uses none of these."""
    import numpy as np

    for part in parts:
        if (name := f"numpy.{part}") not in sys.modules and (spec := util.find_spec(name)) and spec.loader:
            spec.loader = util.LazyLoader(spec.loader)
            sys.modules[name] = vars(np)[part] = module = util.module_from_spec(spec)
            spec.loader.exec_module(module)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        debugging = os.environ.get("STATEFIT_DEBUG")
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            # Whatever a user should know is in the notes, which the commands show; a FitWarning repeats one.
            with warnings.catch_warnings(action="default" if debugging else "ignore"):
                return super().invoke(ctx)
        except KeyboardInterrupt:
            say("\nInterrupted.", err=True)
            ctx.exit(130)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if debugging:
                raise
            raise _failure(error) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="statefit")
def main() -> None:
    """Learn a linear model of a plant from a log of its inputs and outputs.

    \b
    Examples:
      statefit inspect log.csv
      statefit fit log.csv --outputs level --inputs valve --out tank.json --report tank.html
      statefit tune bump.csv --outputs temperature --inputs heater --report tune.html
      statefit response sweep.csv --report sweep.html
      statefit modes floors.csv --outputs first,second,roof
      statefit compare tank.json monday.csv
      statefit simulate tank.json plan.csv --out levels.csv

    The exit status is 0 on success, 1 for bad data and 2 for a bad call.
    """
    # Collecting among Numba's and pandas' objects, as they load and at exit, would take as long as a small fit.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    _defer("f2py", "testing", "polynomial")


for _command in (fit, tune, plan, response, modes, inspect, compare, simulate, demo):
    main.add_command(_command)
