"""From nine days of a loop's routine log, with a shutdown in it, to better PI settings."""

from pathlib import Path

import statefit as sf

# An exchanger: 1.5 °C for each percent, a lag of 20 min and 4 min of dead time. No test was run for this.
log = sf.read(Path(__file__).parent / "logs/loop.csv", outputs="PV", inputs="OP")
model = sf.fit(log, structure=sf.Process())
print(model.path(), *model.info.notes, sep="\n\n")

ran = model.info.controller
present, proposed = model.loop(kc=ran.kc, ti=ran.ti, td=ran.td), model.pid("PI")
print(f"\nPresent: {present}\n\nProposed: {proposed}")
print(f"\nThe proposed settings have {proposed.kc / proposed.ti / (ran.kc / ran.ti):.1f} times the integral action.")
sf.write_tuning("loop.html", model, proposed, log)
assert abs(model.gain.item() - 1.5) < 0.1 and len(model.info.left_out) == 1
