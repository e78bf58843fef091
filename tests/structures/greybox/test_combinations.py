import numpy as np
import pytest
from scipy.signal import lfilter

import statefit as sf


@pytest.mark.parametrize(("known", "unknown"), [("a * b", "a + b"), ("a + b", "a * b")])
def test_equal_guesses_do_not_make_one_combination_pass_for_another(rng, known, unknown):
    u, pole = rng.choice([2.0, 5.0], 10).repeat(30), np.exp(-1 / 12)
    data = sf.Data(lfilter([0, 1 - pole], [1, -pole], u) + rng.normal(0, 0.02, 300), u, outputs="y", inputs="u")
    with pytest.warns(sf.FitWarning) as caught:
        model = sf.fit(data, structure=sf.GreyBox(f"y' = (u - y) / ({known})", {"a": 2, "b": 2}))
    assert f"does tell {known} = " in str(caught[0].message) and not model.parameters[unknown].determined
    assert model.parameters[known].value == pytest.approx(12, abs=0.2)
