"""Running a controller on a plant, in Python and compiled from its C header."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="No C compiler is installed")
FLAGS = "-std=c99 -pedantic -Wall -Wextra -Wshadow -Wdouble-promotion -Wconversion -Werror -shared -fPIC"
WRAPPER = """#include "loop.h"
static loop_state state;
void init(void) { loop_init(&state); }
void aim(int k, float value) { state.setpoint[k] = value; }
void update(const float *y, const float *measured, float *u) { loop_update(&state, y, measured, u); }
"""


def closed_loop(plant, law, samples, load=0.0, x=None):
    """Outputs and inputs, where `law(t, y)` gives all the inputs and `load` is added to them."""
    A, B, C, drift = plant.A, plant.B, plant.C, plant.drift
    x, outputs, inputs = np.zeros(len(A)) if x is None else x, [], []
    for t in range(samples):
        outputs.append(plant.y0 + C @ x)
        inputs.append(np.array(law(t, outputs[-1])))
        x = A @ x + B @ (inputs[-1] + load - plant.u0) + drift
    return np.array(outputs), np.array(inputs)


def held(plant, controller, samples, **keywords):
    return closed_loop(plant, lambda t, y: controller.update(y), samples, **keywords)


class Compiled:
    """A controller's C header, called as the controller is."""

    def __init__(self, controller, folder, inputs=1):
        controller.to_c(folder / "loop.h")
        (folder / "loop.c").write_text(WRAPPER)
        subprocess.run(["cc", *FLAGS.split(), "loop.c", "-o", "loop.so"], cwd=folder, check=True)
        self.library, self.inputs = ctypes.CDLL(str(folder / "loop.so")), inputs
        self.library.init()

    def aim(self, *setpoint):
        for k, value in enumerate(setpoint):
            self.library.aim(k, ctypes.c_float(value))

    def update(self, y, measured=()):
        arrays = [np.array(values, np.float32, ndmin=1) for values in (y, measured, np.zeros(self.inputs))]
        self.library.update(*(array.ctypes.data_as(ctypes.c_void_p) if array.size else None for array in arrays))
        return arrays[-1].astype(float)
