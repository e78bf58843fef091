"""A small log that the reader's tests write in many forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

TEMP, DUTY = 20 + (7 * np.arange(40) % 23) / 4, np.repeat([40.0, 70, 20, 60, 30], 8)
ROWS = list(zip(range(40), TEMP, DUTY, strict=True))


def at(seconds, form="%Y-%m-%d %H:%M:%S", start="2024-03-14 10:00"):
    return (pd.Timestamp(start) + pd.Timedelta(milliseconds=round(1000 * seconds))).strftime(form)


def written(folder, *lines):
    (folder / "log.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder / "log.csv"


def check(data, dt, y=TEMP, u=DUTY, slack=1e-6):
    assert (len(data), data.dt, data.breaks) == (len(y), pytest.approx(dt, rel=1e-4), ())
    assert_allclose(data.y[:, 0], y, atol=1e-6)
    assert_allclose(data.u[:, 0], u, atol=slack)


def codes(data):
    return [note.code for note in data.notes]
