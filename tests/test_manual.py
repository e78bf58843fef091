"""The manual's code, its commands and the examples run, each page in a folder that holds only the example logs."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from click.testing import CliRunner

import statefit as sf
from statefit.cli import main

ROOT = Path(__file__).parents[1]
TEXTS = {page: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
PAGES = {page: re.findall(r"^```python\n(.*?)^```", text, re.M | re.S) for page, text in TEXTS.items()}
# The demo has a test of its own.
COMMANDS = {
    page: re.findall(
        r"^statefit (?!demo)(.*)", "".join(re.findall(r"^```(?:sh|text)\n.*?^```", text, re.M | re.S)), re.M
    )
    for page, text in TEXTS.items()
}


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples/logs", tmp_path / "examples/logs")
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", [page for page in PAGES if PAGES[page]], ids=lambda page: page.name)
def test_a_page_runs(page):
    names = {}
    exec(compile("\n".join(PAGES[page]), page.name, "exec"), names)
    assert "sf" in names


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(example, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", [page for page in COMMANDS if COMMANDS[page]], ids=lambda page: page.name)
def test_a_pages_commands_run(page):
    for line in COMMANDS[page]:
        words = shlex.split(line)
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert all(Path(name).exists() for name in re.findall(r"--(?:out|report) (\S+)", line))


def test_the_readmes_jobs_find_the_plants_of_the_logs():
    exec("\n".join(PAGES[ROOT / "README.md"]), names := {})
    path = names["heater"].path()
    assert (path.gain, *path.time_constants, path.dead_time) == pytest.approx((0.7, 140, 20, 9.5), rel=0.05)
    assert names["valve"].curves.kinds == ("input",)
    assert (names["loop"].gain.item(), names["loop"].info.controller.kc) == pytest.approx((1.5, 0.6), rel=0.1)
    assert names["tank"].gain.item() == pytest.approx(1.5, rel=0.02)
    modes = sf.stabilisation(names["floors"]).modes
    assert [mode.frequency for mode in modes] == pytest.approx([2.454, 6.875, 9.935], rel=0.01)
    constants = sf.fit(names["room"], structure=names["equations"]).parameters
    assert (constants["R"].value, constants["C"].value) == pytest.approx((0.01, 2e6), rel=0.01)
    assert (names["high"] - names["low"]).mean() == pytest.approx(2 * 1.96, rel=0.1)


def test_the_logs_are_those_that_their_script_writes():
    runpy.run_path("examples/logs/make.py", run_name="__main__")
    for log in Path("examples/logs").glob("*.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(log), pd.read_csv(ROOT / log), atol=0.011)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = (page.parent / file if file else page).resolve()
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], file


def test_every_public_name_and_option_is_in_the_manual():
    options = [option for command in main.commands.values() for each in command.params for option in each.opts]
    wanted = [f"sf.{name}" for name in sf.__all__] + [option for option in options if option.startswith("--")]
    manual = "".join(TEXTS.values()).replace("statefit.", "sf.")
    assert [name for name in wanted if name not in manual] == []


def test_every_saved_key_is_described():
    def keys(value):
        if isinstance(value, dict):
            return {*value, *keys([item for key, item in value.items() if key != "units"])}
        return {key for item in value for key in keys(item)} if isinstance(value, list) else set()

    room = sf.read("examples/logs/room.csv", outputs="inside", inputs=["outside", "power"])
    equations = sf.GreyBox(Path("examples/logs/room.txt").read_text(), {"R": 0.01, "C": 2e6})
    sf.fit(room, structure=equations).save("physical.json")
    sf.fit(room, method="subspace").save("free.json")
    sf.fit("examples/logs/tank.csv", outputs="level", inputs="valve").save("process.json")
    sf.Summary(1, 2).update(room.y, room.u).save("summary.json")
    saved = keys([json.loads(file.read_text()) for file in Path().glob("*.json")])
    assert saved - set(re.findall(r'[`".](\w+)[`"]', TEXTS[ROOT / "docs/format.md"])) == set()
