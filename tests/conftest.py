import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from statefit.numerics.threads import one_thread

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def _one_blas_thread():
    with one_thread():
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public measured data (records/ and files/), which is not part of the repository."""
    folder = Path(os.environ.get("STATEFIT_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("STATEFIT_DATA does not name the folder of public measured data")
    return folder


@pytest.fixture(scope="session")
def example_logs():
    return Path(__file__).resolve().parents[1] / "examples" / "logs"
