"""WAV, through SciPy. Channels go by position, and samples are shares of full scale."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import wavfile

from statefit.basics.arrays import Array
from statefit.io.formats.channels import Channel, Even, Listing


def channels(path: Path, wanted: Sequence[str | int]) -> Listing:
    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):  # of chunks with no samples
        try:
            rate, samples = wavfile.read(path, mmap=True)
        except ValueError:  # 24-bit samples cannot be mapped, nor can a recording that was cut short.
            rate, samples = wavfile.read(path)
    samples = samples[:, None] if samples.ndim == 1 else samples

    def load(j: int) -> Array:
        if samples.dtype.kind == "f":
            return np.array(samples[:, j], float)
        # SciPy gives counts, filling their type. Only 8-bit samples are unsigned.
        shares = np.asarray(samples[:, j]) / 2.0 ** (8 * samples.dtype.itemsize - 1)
        return shares - 1 if samples.dtype.kind == "u" else shares

    count = samples.shape[1]
    names = ["left", "right"] if count == 2 else [f"channel {j}" for j in range(count)]
    time = Even(1 / rate)
    return Listing(
        [Channel((names[j], f"channel {j}"), len(samples), partial(load, j), time=time) for j in range(count)]
    )
