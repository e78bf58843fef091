import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import statefit as sf
from statefit.model.physical.equations import Equations

VALUES = {"a": 0.7, "b": 1.9, "c": -0.4}


def built(text, values=VALUES, inputs=("u",), outputs=("y",)):
    return Equations.of(text, list(values), inputs, outputs)


def matrix(text, values=VALUES, **channels):
    return built(text, values, **channels).matrix(np.array(list(values.values())))[..., 0]


def test_equations_give_their_matrices():
    text = """
        # definitions may follow their use
        x' = v
        v' = (flow - a * x) / b - 2 * c * v   # damped
        flow = u + 3
        y = x + pi * u - 1.5e1
    """
    expected = [[0, 1, 0, 0], [-0.7 / 1.9, 0.8, 1 / 1.9, 3 / 1.9], [1, 0, np.pi, -15]]
    np.testing.assert_allclose(matrix(text), expected)


def test_names_may_be_any_text_and_signs_may_be_pasted():
    text = "T\u2032 = \u2212lambda \u00d7 T + `Heat #1 (kW)` \u00b7 \u00b5\r\n`room temp` = T"
    found = matrix(text, {"lambda": 2.0, "\u00b5": 3.0}, inputs=["idle", "Heat #1 (kW)"], outputs=["room temp", "T"])
    assert found.tolist() == [[-2, 0, 3, 0], [1, 0, 0, 0], [1, 0, 0, 0]]


CONSTANTS = st.recursive(
    st.sampled_from(["a", "b", "c", "2", "0.5", "3e-1"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from([" + ", "-", " * ", "/", "**"]), inner).map("".join),
        st.tuples(st.sampled_from(["", "-", "+", "exp", "sqrt", "sin", "tanh", "abs", "log", "atan"]), inner).map(
            lambda pair: "{}({})".format(*pair)
        ),
        inner.map("-{}".format),
    ),
    max_leaves=6,
)
LINEAR = st.recursive(
    st.one_of(st.sampled_from(["x", "u"]), CONSTANTS),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from([" + ", " - "]), inner).map("".join),
        st.tuples(st.sampled_from(["({}) * ({})", "({1}) * ({0})", "-({}) / ({})"]), inner, CONSTANTS).map(
            lambda three: three[0].format(*three[1:])
        ),
    ),
    max_leaves=5,
)


@settings(max_examples=150)
@given(LINEAR)
def test_values_and_slopes_are_those_of_pythons_own_arithmetic(expression):
    def python(values):
        return eval(expression, vars(math) | dict(zip("abc", values.tolist(), strict=True)) | {"x": 1.3, "u": -0.6})

    values, step = np.array(list(VALUES.values())), 1e-6 * np.eye(3)
    try:
        expected = [python(values), *((python(values + h) - python(values - h)) / 2e-6 for h in step)]
    except (ArithmeticError, ValueError, TypeError):
        expected = [1j]
    assume(np.isrealobj(expected) and np.abs(expected).max() < 1e3)
    found = [1.3, -0.6, 1] @ built(f"x' = {expression}\ny = x + 0 * a * b * c").matrix(values, np.eye(3))[0]
    assume(np.isfinite(found).all())  # such as the slope of a root at 0
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"xyuabc'=+-*/^()`#.,[]\n 1", "exp", "**", "1e9", "\x00", "\u00b2", "x' = "])))
def test_any_text_gives_equations_or_a_value_error(pieces):
    try:
        equations = built("y = x + a * b * c\nx' = " + "".join(pieces))
    except ValueError as error:
        assert str(error).startswith("Line ")
    else:
        assert equations.matrix(np.ones(3)).shape == (len(equations.states) + 1, len(equations.states) + 2, 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x' = a * x * u", "product of 'x' and 'u' is not linear"),
        ("x' = a / x", "Dividing by 'x' is not linear"),
        ("x' = a * x^2", "power of 'x' is not linear"),
        ("x' = a * sin(x)", r"sin\(\) of 'x' is not linear"),
        ("x' = sqrt(a * u) - x", r"'a' stands inside sqrt\(a \* u\)"),
        ("x' = -a * x + uu", "'uu' is no state, input or constant. Did you mean 'u'"),
        ("x' = -aa * x", "'aa' is no state"),
        ("x' = __import__('os').getcwd() * x", "no function '__import__'"),
        ("x' = a(x + u)", r"write a \* \("),
        ("x' = a.real * x", "'.' has no meaning"),
        ("x' = 2 a * x", "operator is missing before 'a'"),
        ("x' = (a * x", "never closed"),
        ("x' = a * x)", "never opened"),
        ("x' = a * x +", "missing at the end"),
        ("x' = 1e999 * a * x", "too large"),
        ("x'' = -a * x", "second derivative"),
        ("dx/dt = -a * x", "must begin with"),
        ("x' = a * x'", "only on the left"),
        ("x' = x / (a - 1)", "divides by zero"),
        ("x' = " + "(" * 200 + "a" + ")" * 200, "limit of 50 levels"),
        ("x' = " + "-" * 5000 + "a", "limit of 50 levels"),
        ("y = a * x", "has an equation already"),
    ],
)
def test_a_mistake_is_shown_with_its_line(line, message):
    data = sf.Data(*np.random.default_rng(0).standard_normal((2, 50)), outputs="y", inputs="u")
    with pytest.raises(ValueError, match=rf"(?s)^Line 3: .*{message}.*\n    \S"):
        sf.fit(data, structure=sf.GreyBox(f"y = x\n\n{line}", {"a": 1}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("house.txt", "must begin with"),
        ("y = a * u", "no state"),
        ("x' = -a * x\nyy = x", "output 'y' has no equation. The text gives 'yy'"),
        ("x' = -a * x\ny = x\nz = 2 * x", "'z' is no output"),
        ("x' = -x\ny = x", "start has 'a'"),
        ("x' = -a * p\np = q\nq = p + x\ny = x", "defined by itself"),
        ("u' = -a * u\ny = u", "also an input"),
        ("x' = -a * x\ny = x\n" + "#" * 50_000, "limit is 50,000"),
        ("\n".join(f"x{i}' = a" for i in range(41)), "limit is 40"),
    ],
    ids=range(9),
)
def test_text_that_does_not_suit_the_data_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        built(text, {"a": 1.0})


def test_long_sums_and_chains_of_definitions_take_no_recursion_and_do_not_multiply_out():
    doubling = "\n".join(f"d{i + 1} = (d{i} + d{i}) / 2" for i in range(1500))
    assert matrix(f"d0 = a * x\n{doubling}\ny' = d1500\nx' = u" + " + u" * 999, {"a": 3.0}).tolist()[:2] == [
        [0, 3, 0, 0],
        [0, 0, 1000, 0],
    ]
