"""Whether a record can give the functions of its channels that the equations take, and the notes on them."""

from __future__ import annotations

import numpy as np

from statefit.basics.errors import DataError
from statefit.basics.tables import counted
from statefit.data.data import Data
from statefit.data.info import Note
from statefit.data.notes import listed
from statefit.model.physical.equations import Equations
from statefit.model.physical.measured import MeasuredTerm, evaluated, program
from statefit.structures.greybox.constants import Constants

_MOST_OUTSIDE = 0.5  # of the rows: noise about the edge of a function's domain puts no more than this beyond it
_EITHER_SIGN = "For a root of either sign, write sign(x) * sqrt(abs(x))."


def checked(equations: Equations, constants: Constants, data: Data) -> list[Note]:
    """The notes on the terms. It raises for one that holds a fitted constant, or that has no value in most rows."""
    notes = []
    for term in equations.terms:
        for name in (equations.constants[j] for j in term.constants if j in constants.free):
            raise term.line.mistake(
                f"The constant {name!r} stands inside {term.name}, where it cannot be fitted. Move it outside, as in "
                "sqrt(k) * sqrt(h) for sqrt(k * h); or if it is known, give Parameter(value, fixed=True) (--fixed)."
            )
        notes += _domain(term, constants, data)
    if equations.terms:
        names = listed([term.name for term in equations.terms])
        message = (
            f"The model works out {names} from the record, as further inputs. "
            "Simulations and predictions include them. Gains, poles and controllers are those of the linear part "
            "alone, with each such input held still."
        )
        notes.append(Note("terms", message))
    return notes


def _domain(term: MeasuredTerm, constants: Constants, data: Data) -> list[Note]:
    channels = np.hstack([data.u, data.y])
    values, outside = evaluated(program([term], constants.guess), channels)
    known = outside | ~np.isnan(values[:, 0])
    if not known.any():
        raise DataError(f"No row has all the channels of {term.name}. Fill their gaps in, so that some rows have.")
    if not outside.any():
        return []
    where = f"in {counted(int(outside.sum()), 'row')}, the first of them row {outside.argmax()}"
    if outside.sum() > _MOST_OUTSIDE * known.sum():
        raise DataError(f"{term.name} has no value {where}. Check the channel's sign, offset and unit. {_EITHER_SIGN}")
    if np.isnan(values[outside]).any():
        return [Note("domain", f"{term.name} has no finite value {where}. It counts as a missing input there.")]
    return [Note("domain", f"{term.name} takes the root of a negative number {where}, and 0 is used. {_EITHER_SIGN}")]
