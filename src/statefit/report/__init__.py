"""One HTML page that says whether a model can be trusted, and shows why."""

from statefit.report.page import write_report
from statefit.report.tuning import write_tuning

__all__ = ["write_report", "write_tuning"]
