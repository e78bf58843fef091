"""The report's section for a grey-box model: its equations, its constants, and what the record cannot tell."""

from __future__ import annotations

from textwrap import dedent

from markupsafe import Markup

from statefit.basics.tables import labelled, number
from statefit.model.scores.review import Review
from statefit.report.pages import section

_PAIRS = 8  # correlations that are listed


def constants(seen: Review) -> Markup | None:
    if not (model := seen.model).parts.physics:
        return None
    found = model.parameters
    pairs = [f"{a} and {b} ({value:+.3f})" for a, b, value in found.strong_correlations()]
    noise = [
        [f"state {name}", f"{number(size)} per √{'s' if model.dt else 'sample'}"]
        for name, size in found.process_noise.items()
    ]
    noise += [[f"sensor of {labelled(name, model.units)}", number(size)] for name, size in found.sensor_noise.items()]
    return section(
        "physical/constants",
        equations=dedent(model.equations).strip(),
        constants=[["constant", "estimate", "relative error"], *found.rows()],
        noise=[["noise on", "standard deviation"], *noise],
        pairs=pairs[:_PAIRS] + [f"{len(pairs) - _PAIRS} more pairs"] * (len(pairs) > _PAIRS),
        loose=[each.name for each in found.values() if not each.determined],
        free_form=seen.tests.free_form,
    )
