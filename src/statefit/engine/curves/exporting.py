"""A fit with curves as the output of a curved plant."""

from __future__ import annotations

from statefit.engine.curves.sensor import Sensor
from statefit.engine.fit import Fit
from statefit.model.curves.output import CurvedOutput, CurvedPath


def curved_output(fit: Fit, level: float, ramp: float) -> CurvedOutput:
    """In working units. level, ramp: the output and its slope where all paths give zero."""
    hypothesis, paths = fit.hypothesis, []
    for path in hypothesis.paths:
        numerator, denominator = (
            tuple(numbers.tolist()) for numbers in (path.numerator(path.weights(fit)), path.denominator)
        )
        drive = path.drive(hypothesis.curves_on(path.input))
        paths.append(CurvedPath(drive, numerator, denominator, path.integrates, float(path.dead)))
    sensor = hypothesis.first(Sensor)
    gain = fit.weights_of(sensor).item() if sensor else 1.0
    return CurvedOutput(tuple(paths), sensor.curve if sensor else None, gain, float(level), float(ramp))
