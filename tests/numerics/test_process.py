"""What the library does to, and needs of, the process that it runs in."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

from statefit.numerics.kernels.compile import kernel
from statefit.numerics.threads import one_thread


def test_a_kernel_runs_where_nothing_can_be_cached():
    scope = {}
    exec("def double(x): return 2 * x", scope)  # with no file, Numba finds no place for its cache
    assert kernel(scope["double"])(4) == 8


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_cache_file_is_compiled_again(tmp_path, ending):
    (tmp_path / "loops.py").write_text(
        "from statefit.numerics.kernels.compile import kernel\ndouble = kernel(lambda x: 2 * x)\nprint(double(4))"
    )
    subprocess.check_output([sys.executable, tmp_path / "loops.py"])
    (file,) = tmp_path.rglob(f"*.{ending}")
    file.write_bytes(damaged := file.read_bytes()[:40])
    assert subprocess.check_output([sys.executable, tmp_path / "loops.py"]).split() == [b"8"]
    assert file.read_bytes() != damaged


def test_a_short_simulation_and_its_score_compile_nothing():
    code = (
        "import sys, numpy as np, statefit as sf\n"
        "model, u = sf.Model([[0.9]], [[1.0]], [[1.0]], [[0.0]], delay=3), np.ones((500, 1))\n"
        "print(sf.compare(model, sf.Data(model.simulate(u), u)).fit.round(6)[0], 'numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"100.0", b"False"]


def test_blas_gets_its_threads_back_when_the_first_caller_leaves_first():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    before, after = subprocess.check_output([sys.executable, __file__], env=environment).splitlines()
    assert after == before


def overlap():
    entered, left = threading.Event(), threading.Event()

    def second():
        with one_thread():
            entered.set()
            left.wait()

    import scipy.linalg  # noqa: F401 - loads SciPy's own BLAS

    print([library["num_threads"] for library in threadpool_info()])
    with ThreadPoolExecutor(1) as pool:
        with one_thread():
            pool.submit(second)
            entered.wait()
        left.set()
    print([library["num_threads"] for library in threadpool_info()])


if __name__ == "__main__":
    overlap()
