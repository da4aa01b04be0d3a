"""Results as terminal text, JSON, CSV, figures and an HTML page."""

from taut.report.data import model_as_dict, results_as_dict
from taut.report.predictions import as_csv, prediction_frames, write_parquet
from taut.report.text import describe_model, describe_results
from taut.report.wording import printable
from taut.report.workbook import write_workbook

__all__ = [
    "as_csv",
    "describe_model",
    "describe_results",
    "model_as_dict",
    "prediction_frames",
    "printable",
    "results_as_dict",
    "write_parquet",
    "write_workbook",
]
