import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from plants import apart, codes, drifting, lagging, late, miss, record, steps
from scipy.signal import lfilter

import statefit as sf

ROWS = 400_000


def chunked(*signals):
    return [da.from_array(signal, chunks=(100_000, *signal.shape[1:])) for signal in signals]


@pytest.mark.parametrize("integrators", [1, 3])
def test_arrays_give_the_fit_of_the_whole(rng, integrators):
    y, u = drifting(rng, ROWS, integrators)
    model = sf.fit(*chunked(y, u))
    assert model.order == 2 + integrators and model.info.samples == ROWS
    whole = sf.fit(y, u)
    assert whole.order == model.order and not whole.info.notes and apart(model, whole) < 0.3


def test_long_memory_gets_passes_over_all_partitions(rng):
    u = rng.standard_normal(ROWS)
    y = lfilter([0, 0.05], [1, -1.9, 0.995], u) + rng.standard_normal(ROWS)
    model = sf.fit(*chunked(y, u), order=2)
    assert "second-pass" not in codes(model) and apart(model, sf.fit(y, u, order=2)) < 0.4


def test_a_frame_with_dead_time_spikes_and_gaps(rng):
    y, u = record(rng, ROWS)
    y = late(y, 30)
    y[rng.random(ROWS) < 0.002] += 80
    y[rng.random(ROWS) < 0.002] = np.nan
    frame = dd.from_pandas(pd.DataFrame({"valve": u, "level": y}), npartitions=5)
    model = sf.fit(frame, outputs="level", inputs="valve")
    assert (model.outputs, model.order, model.delay[0]) == (("level",), 2, 30)
    assert miss(model) < 1e-4 and codes(model) == {"outliers", "missing"}


def test_a_record_that_rests_in_the_middle_and_has_a_frozen_partition(rng):
    u = steps(rng, ROWS, 25) * (abs(np.arange(ROWS) - 250_000) > 60_000)
    y = lagging(u, 20, 50) + 0.05 * rng.standard_normal(ROWS)
    y[50_000:100_000] = y[49_999]
    model = sf.fit(*chunked(y, u))
    assert (model.order, model.delay[0]) == (1, 50)


def test_parquet_files_are_separate_experiments(rng, tmp_path):
    parts = [sf.Data(*drifting(rng, 60_000)) for _ in range(3)]
    for number, part in enumerate(parts):
        pd.DataFrame(np.hstack([part.y, part.u]), columns=list("abcd")).to_parquet(tmp_path / f"{number}.parquet")
    model = sf.fit(tmp_path, outputs=["a", "b"], inputs=["c", "d"], order=3)
    assert apart(model, sf.fit(parts, order=3)) < 0.3
    with pytest.raises(sf.DataError, match="no column 'level'"):
        sf.fit(tmp_path, outputs="level")


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_a_cluster_that_loses_a_worker(rng, tmp_path):
    y, u = drifting(rng, ROWS)
    lost = str(tmp_path / "lost")

    def dies_once(block, block_id=None):
        if block_id[0] == 0 and not os.path.exists(lost):
            os.mkdir(lost)
            os._exit(1)
        return block

    outputs, inputs = chunked(y, u)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        model = sf.fit(outputs.map_blocks(dies_once, meta=y[:0]), inputs, order=3)
    assert os.path.exists(lost) and model.info.samples == ROWS
    assert apart(model, sf.fit(y, u, order=3)) < 0.3
