import subprocess
import sys

import pytest

import statefit as sf


def test_every_public_name_loads_and_no_other():
    assert all(getattr(sf, name) for name in sf.__all__) and callable(sf.fit)
    with pytest.raises(AttributeError, match="fti"):
        sf.fti  # noqa: B018


def test_a_type_checker_refuses_a_misspelt_name(tmp_path):
    pytest.importorskip("mypy")
    (script := tmp_path / "script.py").write_text("import statefit as sf\nsf.fit\nsf.fti\n")
    command = [sys.executable, "-m", "mypy", script]
    errors = [
        line for line in subprocess.run(command, capture_output=True, text=True).stdout.splitlines() if "error:" in line
    ]
    assert len(errors) == 1 and '"fti"' in errors[0]
