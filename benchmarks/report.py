"""The report's time and size. Run `python -m benchmarks.report`; add `figure` to redraw docs/figures/report.png.

The figure is a screenshot, so it needs Chromium.
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.signal import lfilter

import statefit as sf
from benchmarks.timing import seconds
from tests.browser import browser

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "report.png"


def exchanger():
    """A simulated heat exchanger, with two spikes, a gap, and a supply that cycles."""
    rng = np.random.default_rng(0)
    u = np.append(0, rng.uniform(-8, 8, 14)).repeat(80)
    y = 65 + lfilter([0] * 6 + [0.8 * 0.06 * 0.25], np.poly([0.94, 0.75]), u) + 0.15 * rng.standard_normal(1200)
    y += 0.6 * np.sin(2 * np.pi * np.arange(1200) / 45)
    y[[130, 700]] += 25
    y[290:305] = np.nan
    units = {"temperature": "°C", "steam valve": "%"}
    return sf.Data(y, 40 + u, dt=2, outputs="temperature", inputs="steam valve", units=units)


def figure(path):
    data = exchanger()
    sf.write_report(path, sf.fit(data[:840], structure=sf.Process()), data, source="a simulated heat exchanger")
    with browser() as page:
        page.open(path, 980)
        FIGURE.write_bytes(page.screenshot(until="#responses"))


def main():
    with TemporaryDirectory() as folder:
        path = Path(folder) / "report.html"
        if sys.argv[1:] == ["figure"]:
            return figure(path)
        print(f"{'Channels, rows':20}{'first s':>9}{'again s':>9}{'MB':>7}")
        for rows in (2000, 1_000_000):
            for channels in (1, 2, 5):
                truth = sf.systems.random_well_behaved(4, channels, channels)
                data = sf.systems.simulate(truth, rows, process=0.1, sensor=0.3)
                job = partial(sf.write_report, path, sf.fit(data, order=4), data)
                times = f"{seconds(job):9.2f}{seconds(job):9.2f}"
                print(f"{f'{channels} x {channels}, {rows:,}':20}{times}{path.stat().st_size / 1e6:7.2f}", flush=True)
    return None


if __name__ == "__main__":
    main()
