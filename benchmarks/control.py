"""Time predictive control beside CVXPY and OSQP, and the design of LQG controllers and of tests.

Run `python -m benchmarks.control`. The plant is Prett and Morari's fractionator, 3 x 3, with 30 moves. Its setpoint
jumps every 60 samples, often to where limits bind. statefit's time is the whole of `update`, with the observer and the
target. The peers get each sample's quadratic program ready made, and start from their last solution.
"""

import time
from importlib.util import find_spec

import numpy as np
import scipy.sparse as sparse

import statefit as sf
from benchmarks.timing import best

GAINS = [[4.05, 1.77, 5.88], [5.39, 5.72, 6.9], [4.38, 4.42, 7.2]]
LAGS, DEAD_TIMES = [[50, 60, 50], [50, 60, 40], [33, 44, 19]], [[27, 28, 27], [18, 14, 15], [20, 22, 0]]
PATHS = {  # and the samples in which each settles
    "one lag": (sf.Transfer([2], [1, 40], False, 7.5), 130),
    "mostly dead time": (sf.Transfer([2], [1, 3], False, 20.5), 30),
    "two lags": (sf.Transfer([0.7], [1, 80, 700], False, 4.7), 230),
    "inverse response": (sf.Transfer([1, -25], [1, 40, 300], False, 2.5), 120),
    "resonant": (sf.Transfer([1], [1, 2, 100], False, 3.5), 300),
}
LIMITS = {
    "inputs": {"limits": (-0.5, 0.5)},
    "inputs and moves": {"limits": (-0.5, 0.5), "rate": 0.05},
    "inputs, moves and outputs": {"limits": (-0.5, 0.5), "rate": 0.05, "output_limits": (-0.4, 0.4)},
}


def first_order(gains, lags, dead_times, dt=1.0, noise=0.02):
    rows = zip(gains, lags, dead_times, strict=True)
    table = [[sf.Transfer([k], [1, lag], False, dead) for k, lag, dead in zip(*row, strict=True)] for row in rows]
    return sf.process_model(table, dt=dt, innovation_covariance=noise**2)


def run(model, options, samples=600):
    """Each update's time, the controller's program, and each sample's slope, bounds and plan."""
    controller, rng = model.mpc(weights=1, **options), np.random.default_rng(0)
    program, x, times, posed = controller._program, np.zeros(model.size), [], []
    solve = program.solved

    def recorded(slope):
        plan = solve(slope)
        posed.append((slope, program.lower.copy(), program.upper.copy(), plan[0]))
        return plan

    program.solved = recorded
    for t in range(samples):
        if t % 60 == 0:
            controller.setpoint = rng.uniform(-0.5, 0.5, 3)
        y, start = model.C @ x + rng.normal(0, 0.02, 3), time.process_time()
        u = controller.update(y)
        times.append(time.process_time() - start)
        x = model.A @ x + model.B @ u
    return np.array(times), program, posed


def with_slacks(program):
    """The Hessian and the rows, with a variable for the violation of each soft limit."""
    size, soft = len(program.hessian), len(program.penalties)
    rows = np.vstack([np.eye(size), program.rows])
    hessian = sparse.block_diag([program.hessian, sparse.diags(program.penalties)], "csc")
    return hessian, sparse.csc_matrix(np.hstack([rows, np.eye(len(rows), soft, soft - len(rows))]))


def cvxpy(program):
    import cvxpy as cp

    hessian, rows = with_slacks(program)
    z, size = cp.Variable(rows.shape[1]), len(program.hessian)
    slope, lower, upper = cp.Parameter(size), cp.Parameter(rows.shape[0]), cp.Parameter(rows.shape[0])
    cost = cp.quad_form(z, hessian, assume_PSD=True) / 2 + slope @ z[:size]
    problem = cp.Problem(cp.Minimize(cost), [rows @ z >= lower, rows @ z <= upper])

    def solve(*values):
        slope.value, lower.value, upper.value = values
        problem.solve(solver="OSQP", warm_start=True)
        return z.value

    return solve


def osqp(program):
    from osqp import OSQP

    (hessian, rows), solver = with_slacks(program), OSQP()
    solver.setup(
        hessian, np.zeros(rows.shape[1]), rows, program.lower, program.upper, verbose=False, eps_abs=1e-5, eps_rel=1e-5
    )

    def solve(slope, lower, upper):
        solver.update(q=np.pad(slope, (0, len(program.penalties))), l=lower, u=upper)
        return solver.solve(raise_error=False).x

    return solve


def spread(times):
    return f"median {1e3 * np.median(times):6.3f} ms, mean {1e3 * times.mean():6.3f}, worst {1e3 * times.max():6.2f}"


def predictive_control(model):
    for name, options in LIMITS.items():
        times, program, posed = run(model, options)
        print(f"MPC with limits on {name}\n  statefit  {spread(times[1:])}")
        for peer in cvxpy, osqp:
            if not find_spec(peer.__name__):
                print(f"  {peer.__name__} is not installed: skipped.")
                continue
            solve, theirs, gaps = peer(program), [], []
            for *problem, first in posed:
                start = time.process_time()
                plan = solve(*problem)
                theirs.append(time.process_time() - start)
                gaps.append(abs(plan[:3] * program._scales[:3] - first).max())
            ratio = np.mean(theirs[1:]) / times[1:].mean()
            print(f"  {peer.__name__:<8}  {spread(np.array(theirs[1:]))} ({ratio:.0f}x); inputs within {max(gaps):.0e}")


def step_error(model, u, count):
    """The Cramér-Rao bound on the rms error of one path's step response, by differences of simulations."""
    (transfer,), steps = model.transfers[0], np.ones((count, 1))

    def slopes(signal):
        nudged = (transfer.moved(transfer.parameters + 1e-5 * unit) for unit in np.eye(len(transfer.parameters)))
        return np.hstack([sf.process_model([[each]]).simulate(signal) - model.simulate(signal) for each in nudged])

    effects, wanted = slopes(u), slopes(steps)
    effects -= effects.mean(axis=0)
    return np.sqrt(np.trace(wanted @ np.linalg.solve(effects.T @ effects, wanted.T)) / count)


def planning(column):
    rng = np.random.default_rng(0)
    u = rng.choice([-1.0, 1.0], (40, 3)).repeat(15, axis=0)
    fitted = sf.fit(column.simulate(u) + rng.normal(0, 0.3, (600, 3)), u, dt=4.0, structure=sf.Process())
    for name, model in {"built by hand": column, "fitted": fitted}.items():
        took = best(lambda model=model: sf.plan(model, 2000, limits=(-1, 1), output_limits=(-2, 2)), 1)
        print(f"plan for 3 x 3 and 2,000 rows, {name}: {took:.2f} s")
    print("A planned test's step error, over the median of random binary tests of the best clock in hindsight")
    for name, (transfer, count) in PATHS.items():
        model, ratios = sf.process_model([[transfer]]), []
        for rows in 400, 2000:
            clocks = np.unique(np.geomspace(2, rows / 8, 12).astype(int))
            tests = [[rng.choice([-1.0, 1.0], rows // k + 1).repeat(k)[:rows] for _ in range(15)] for k in clocks]
            random = min(np.median([step_error(model, u, count) for u in each if np.ptp(u)]) for each in tests)
            ratios.append(
                f"{rows} rows {step_error(model, sf.plan(model, rows, limits=(-1, 1)).u, count) / random:.2f}"
            )
        print(f"  {name:<18}{', '.join(ratios)}")


def main():
    column = first_order(GAINS, LAGS, DEAD_TIMES, dt=4.0)
    predictive_control(column)
    print(f"design of that MPC: {1e3 * best(lambda: column.mpc(**LIMITS['inputs, moves and outputs'])):.0f} ms")
    for name, dead_times in {"1 x 1": [[800]], "2 x 2": [[800, 100], [780, 120]]}.items():
        shape = np.shape(dead_times)
        late = first_order(np.eye(len(dead_times)) + 0.5, np.full(shape, 100), dead_times)
        print(f"lqg, {name} with 800 samples of dead time: {1e3 * best(lambda m=late: m.lqg(disturbance=0.01)):.0f} ms")
    planning(column)


if __name__ == "__main__":
    main()
