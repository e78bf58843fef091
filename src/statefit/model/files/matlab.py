"""A model as a .mat file, for `ss(A, B, C, D, Ts)` in MATLAB or Octave."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.document import PathLike
from statefit.basics.errors import DataError, choices
from statefit.basics.files import atomic_write
from statefit.data.info import Info, Note
from statefit.model.checks import LONGEST_DELAY
from statefit.model.disturbance import Disturbance
from statefit.model.system import System

S = TypeVar("S", bound=System)
_SECONDS = {"nanoseconds": 1e-9, "microseconds": 1e-6, "milliseconds": 1e-3, "seconds": 1, "minutes": 60, "hours": 3600}
_SECONDS |= {"days": 86400, "weeks": 7 * 86400, "months": 365.25 * 86400 / 12, "years": 365.25 * 86400}


class Named(Protocol):
    """What a discrete and a continuous model have in common, besides their matrices."""

    @property
    def outputs(self) -> tuple[str, ...]: ...

    @property
    def inputs(self) -> tuple[str, ...]: ...

    @property
    def units(self) -> Mapping[str, str]: ...


def save_mat(model: Named, path: PathLike, **timing: Any) -> None:
    """Write the matrices, noise, operating point and names, under MATLAB's names where it has them."""
    from scipy.io import savemat

    def cells(texts: Sequence[str]) -> Array:
        # Octave reads as many bytes as there are characters, so blanks make up the difference for "°C".
        return np.array([text.ljust(len(text.encode())) for text in texts], dtype=object).reshape(-1, 1)

    variables = {name: getattr(model, name) for name in ("A", "B", "C", "D", "K", "u0", "y0", "drift")}
    for side, names in (("Input", model.inputs), ("Output", model.outputs)):
        variables[f"{side}Name"] = cells(names)
        variables[f"{side}Unit"] = cells([model.units.get(name, "") for name in names])
    with atomic_write(path) as file:
        savemat(file, variables | timing, oned_as="column", do_compression=True)


def load_mat(kind: type[S], path: PathLike) -> S:
    """A discrete model from the variables A, B, C, D and Ts, with whatever else `save_mat` writes."""
    from scipy.io import loadmat

    content = io.BytesIO(Path(path).read_bytes())
    try:
        saved = loadmat(content, spmatrix=False)
    except Exception as error:  # SciPy's reader raises whatever a damaged file happens to lead to
        raise DataError(f"{path} is not a .mat file that can be read ({error}). Save it with -v7.") from None
    if absent := [name for name in ("A", "B", "C", "D", "Ts") if name not in saved]:
        raise DataError(f"{path} has no variable {', '.join(absent)}. A model needs A, B, C, D and Ts.")
    try:
        return _built(kind, saved)
    except (ValueError, TypeError, IndexError) as error:
        raise DataError(f"{path} does not hold a model that can be loaded: {error}") from None


def _built(kind: type[S], saved: dict[str, Any]) -> S:
    A, B, C, D = (saved[name].toarray() if hasattr(saved[name], "toarray") else saved[name] for name in "ABCD")
    step = saved["Ts"].item()
    if step == 0:
        raise ValueError("Ts is 0, so it is in continuous time. Sample it with c2d first.")
    if np.size(lags := saved.get("InternalDelay", 0)) and np.any(lags):
        raise ValueError(
            "it has an InternalDelay, which A, B, C and D leave out. Turn it into states with absorbDelay."
        )
    (unit,) = _texts(saved, "TimeUnit", 1)
    if (seconds := _SECONDS.get(unit or "seconds")) is None:
        raise ValueError(f"its TimeUnit is {unit!r}. {choices(unit, _SECONDS)}")
    plain = kind(A, B, C, 0 if D.size <= 1 and not D.any() else D, dt=None if step == -1 else step * seconds)
    outputs = _named(_texts(saved, "OutputName", len(plain.outputs)), plain.outputs)
    inputs = _named(_texts(saved, "InputName", len(plain.inputs)), plain.inputs)
    units = _texts(saved, "OutputUnit", len(outputs)) + _texts(saved, "InputUnit", len(inputs))
    # A workspace's K is as often a regulator's gain. That of `idss` comes with its NoiseVariance.
    noise = {"K": saved.get("K"), "innovation_covariance": saved["NoiseVariance"]} if "NoiseVariance" in saved else {}
    left = Note("ignored", "K was not taken for the Kalman gain, as the file has no NoiseVariance to go with it.")
    whole = plain.replace(
        outputs=outputs,
        inputs=inputs,
        units={name: unit for name, unit in zip(outputs + inputs, units, strict=True) if unit},
        info=Info(notes=(left,) if "K" in saved and not noise else ()),
        **noise,
        **{name: saved[name].ravel() for name in ("u0", "y0", "drift") if name in saved},
    )
    delay, extra = (np.ravel(saved.get(name, 0)).astype(int) for name in ("DelayStates", "DisturbanceStates"))
    model = _taken_apart(_explicit(whole, saved.get("E")), delay, int(extra[0]))
    return model.replace(delay=model.delay + _input_delay(saved, len(outputs), len(inputs)))


def _explicit(model: S, E: Any) -> S:
    """The descriptor model E x' = A x + B u + K e in the usual form. An E of another size is some other variable."""
    E = E.toarray() if hasattr(E, "toarray") else E
    if not model.order or np.shape(E) != model.A.shape or np.array_equal(E, np.eye(model.order)):
        return model
    if np.linalg.matrix_rank(E) < model.order:
        raise ValueError("its E is singular. Remove the algebraic states first, with ss(sys, 'explicit').")
    note = Note("descriptor", "E was taken for that of E x' = A x + B u, and divided out. If it is not, leave it out.")
    names = ["A", "B", *["K"] * bool(model.K.any()), "drift"]
    solved = {name: np.linalg.solve(E, getattr(model, name)) for name in names}
    return model.replace(**solved, info=Info(notes=(*model.info.notes, note)))


def _texts(saved: dict[str, Any], name: str, count: int) -> list[str]:
    """A cell array or a character matrix as `count` strings, which are empty where it says nothing."""
    texts = ["".join(cell).rstrip() for cell in saved[name].ravel()] if name in saved else []
    if any(texts) and len(texts) != count:
        raise ValueError(f"{name} has {len(texts)} entries, where the matrices call for {count}.")
    return texts if any(texts) else [""] * count


def _named(given: list[str], usual: Sequence[str]) -> list[str]:
    """MATLAB leaves a channel with no name blank. Such a one gets its usual name, unless that is taken."""
    names = []
    for name, fallback in zip(given, usual, strict=True):
        while fallback in given:
            fallback += "_"
        names.append(name or fallback)
    return names


def _input_delay(saved: dict[str, Any], outputs: int, inputs: int) -> Array:
    """MATLAB's dead times, which for a discrete model are in samples, as one for each input."""
    pairs = np.zeros((outputs, inputs))
    for name, shape in ("InputDelay", (1, -1)), ("OutputDelay", (-1, 1)), ("IODelay", None), ("ioDelay", None):
        lags = np.asarray(saved.get(name, 0), float)
        if not lags.any():
            continue
        if (lags != lags.round()).any() or lags.min() < 0 or lags.max() > LONGEST_DELAY:
            raise ValueError(f"its {name} must be whole samples, from 0 to {LONGEST_DELAY:,}.")
        pairs = pairs + (lags.reshape(shape) if shape else lags)
        if (pairs != pairs[0]).any():
            raise ValueError(f"its {name} differs between outputs. Turn it into states with absorbDelay first.")
    return pairs[0].astype(int)


def _taken_apart(whole: S, delay: Array, extra: int) -> S:
    """`whole` with its last states as disturbance and dead time again, unless they were changed since it was saved."""
    own = whole.order - delay.sum()
    n = own - extra
    if not 0 <= n < whole.order or len(delay) != len(whole.inputs) or min(*delay, extra) < 0:
        return whole
    past, present = np.vstack([whole.A[:n, own:], whole.C[:, own:]]), np.vstack([whole.B[:n], whole.D])
    lines = np.split(past, np.cumsum(delay)[:-1], axis=1)
    lines = [np.column_stack([now, line]) for now, line in zip(present.T, lines, strict=True)]
    taps = [(j, lag) for j, line in enumerate(lines) for lag in sorted({*np.flatnonzero(line.any(axis=0)), delay[j]})]
    columns = np.column_stack([lines[j][:, lag] for j, lag in taps])
    model = whole.replace(
        A=whole.A[:n, :n],
        B=columns[:n],
        C=whole.C[:, :n],
        D=columns[n:],
        K=whole.K[:n],
        drift=whole.drift[:n],
        taps=taps,
        disturbance=Disturbance(whole.A[n:own, n:own], whole.C[:, n:own], whole.K[n:own]),
    )
    return model if all(np.array_equal(getattr(model, M), getattr(whole, M)) for M in "ABCDK") else whole
