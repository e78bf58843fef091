"""Forecasts of two measured series, beside statsmodels told the periods: the fit's time, and the errors.

Run `python -m benchmarks.series`. Taylor's (2003) hourly demand is `y` in $STATEFIT_DATA/records/electricity.npz.
"""

import time
import warnings

import numpy as np
import statsmodels.api as sm

import statefit as sf
from benchmarks.measured import RECORDS


def ours(y):
    model = sf.fit(y)

    def forecast(past, ahead):
        found = model.forecast(sf.Data(past), ahead)
        return found.output[:, 0], found.reading_std[:, 0]

    return forecast


def components(**settings):
    def fit(y):
        result = sm.tsa.UnobservedComponents(y, **settings).fit(disp=False)
        return lambda past, ahead: moments(result.apply(past).get_forecast(ahead))

    return fit


def sarimax(periods, **settings):
    """With a Fourier series as regressors: `periods` maps each to its number of harmonics."""
    cycles = np.unique([round(k / period, 12) for period, count in periods.items() for k in range(1, count + 1)])

    def waves(first, last):
        turns = 2 * np.pi * np.outer(np.arange(first, last), cycles)
        return np.hstack([np.cos(turns), np.sin(turns)])

    def fit(y):
        result = sm.tsa.SARIMAX(y, waves(0, len(y)), **settings).fit(disp=False)
        return lambda past, ahead: moments(
            result.apply(past, waves(0, len(past))).get_forecast(ahead, exog=waves(len(past), len(past) + ahead))
        )

    return fit


def moments(forecast):
    return forecast.predicted_mean, forecast.se_mean


def run(name, y, train, ahead, stride, fits):
    print(f"{name}: fitted to {train} samples, then {ahead} ahead from every {stride}th")
    for label, fit in {"statefit, told nothing": ours, **fits}.items():
        times = []
        while len(times) < 2 and sum(times) < 5:
            start = time.process_time()
            forecast = fit(y[:train])
            times.append(time.process_time() - start)
        origins = range(train, len(y) - ahead + 1, stride)
        means, stds = np.hstack([forecast(y[:origin], ahead) for origin in origins])
        errors = means - np.concatenate([y[origin : origin + ahead] for origin in origins])
        covered = (abs(errors) < 1.96 * stds)[np.isfinite(errors)].mean()
        print(f"  {label:46}{min(times):7.2f} s   rms {np.sqrt(np.nanmean(errors**2)):8.4g}   covered {covered:.0%}")


def seasons(periods):
    return [{"period": period, "harmonics": count} for period, count in periods.items()]


def main():
    warnings.simplefilter("ignore")
    year = 365.25 / 7
    peers = {
        f"UnobservedComponents, trend, {count} harmonics": components(
            level="lltrend", freq_seasonal=seasons({year: count})
        )
        for count in (3, 4)
    }
    peers["SARIMAX(1,1,1), drift, 4 harmonics"] = sarimax({year: 4}, order=(1, 1, 1), trend="c")
    run("Weekly CO2", sm.datasets.co2.load_pandas().data.co2.to_numpy(), 1800, 104, 26, peers)
    if not (path := RECORDS / "electricity.npz").exists():
        print("Hourly load: skipped, since STATEFIT_DATA holds no records/electricity.npz.")
        return
    periods = {24: 8, 168: 20}
    peers = {
        "UnobservedComponents, 6 + 6 harmonics": components(
            level="llevel", autoregressive=1, freq_seasonal=seasons({24: 6, 168: 6})
        ),
        "SARIMAX(2,0,0), 8 + 20 harmonics": sarimax(periods, order=(2, 0, 0), trend="c"),
        "SARIMAX(1,0,0)(1,0,0,24), 8 + 20 harmonics": sarimax(
            periods, order=(1, 0, 0), seasonal_order=(1, 0, 0, 24), trend="c"
        ),
    }
    run("Hourly load", np.load(path)["y"][:, 0].astype(float), 1344, 168, 24, peers)


if __name__ == "__main__":
    main()
