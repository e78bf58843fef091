"""A distillation column: from a first test, through a planned one, to predictive control."""

import numpy as np

import statefit as sf

# The column that we pretend not to know, after Skogestad. Reflux and boil-up move both products in nearly the same way.
gains = [[0.878, -0.864], [1.082, -1.096]]
names = {"outputs": ["top", "bottom"], "inputs": ["reflux", "boilup"]}
table = [[sf.Transfer([gain], [1, 4500], False, 120) for gain in row] for row in gains]
column = sf.process_model(table, dt=300, **names)
rng = np.random.default_rng(0)


def run_test(u):
    return sf.Data(column.simulate(u) + rng.normal(0, 0.005, u.shape), u, dt=300, **names)


def fit(records):
    return sf.fit(records, structure=sf.Process(lags=1, zeros=0, integrates=False), u_before=0)


# Independent steps must be small to keep the products within 0.1. They hardly show the difference between the inputs.
first = run_test(0.05 * rng.choice([-1, 1], (10, 2)).repeat(30, axis=0))
rough = fit(first)

# The planned test moves both inputs together, and so far further.
test = sf.plan(rough, 400, limits=(-1, 1), output_limits=(-0.1, 0.1), start=0)
model = fit([first, run_test(test.u)])
print(test, end="\n\n")
for name, each in {"first test": rough, "both tests": model, "the truth": column}.items():
    print(f"Relative gain of reflux on top, {name}: {each.rga()[0, 0]:.1f}")
assert abs(column.simulate(test.u)).max() < 0.11
assert abs(model.rga()[0, 0] / column.rga()[0, 0] - 1) < 0.1

# Make the top purer and leave the bottom, which needs that weak direction. Halfway, the feed changes.
controller = model.mpc(setpoint={"top": 0.02, "bottom": 0}, limits=(-1, 1), rate=0.1, start=0)
x, products = np.zeros(len(column.A)), []
for t in range(600):
    products.append(column.C @ x + np.array([0.03, 0.035]) * (t >= 300))
    x = column.A @ x + column.B @ controller.update(products[-1] + rng.normal(0, 0.005, 2))
before, after = np.mean(products[200:300], axis=0), np.mean(products[500:], axis=0)
print(f"\nFor a setpoint of [0.02 0]: {before.round(3)} before the feed changes, and {after.round(3)} after")
assert abs(np.array([before, after]) - [0.02, 0]).max() < 0.003
