"""The steps of `taut fit` in pandas and scikit-learn: `python -m benchmarks.script DATA TARGET TEST_ROWS`."""

import sys
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

PENALTIES = np.logspace(-3, 3, 7)


def read(path: Any, target: str) -> tuple[pd.DataFrame, np.ndarray]:
    frame = pd.read_csv(path, skipinitialspace=True, na_values="?").dropna(subset=target)
    if "time_hour" in frame:  # The one date among the tables: a trend, waves and weekdays.
        times = pd.to_datetime(frame.pop("time_hour"), utc=True)
        frame["days"] = days = (times - times.min()) / pd.Timedelta(days=1)
        frame["weekday"] = times.dt.day_name()
        for period in (365.2425, 365.2425 / 2, 1, 0.5):
            for wave in (np.sin, np.cos):
                frame[f"{wave.__name__} {period}"] = wave(2 * np.pi * days / period)
    return frame.drop(columns=target), frame[target].to_numpy()


def prepared(X: pd.DataFrame, estimator: Any) -> Pipeline:
    numbers = X.select_dtypes("number").columns
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), numbers),
        (OneHotEncoder(min_frequency=5, handle_unknown="infrequent_if_exist"), X.columns.drop(numbers)),
    )
    return make_pipeline(columns, estimator)


def main(path: str, target: str, test_rows: str) -> float:
    X, y = read(path, target)
    test = np.isin(np.arange(len(y)), np.load(test_rows))
    if y.dtype == object:
        search = LogisticRegressionCV(Cs=PENALTIES, scoring="neg_log_loss", solver="newton-cholesky")
        return roc_auc_score(y[test], prepared(X, search).fit(X[~test], y[~test]).decision_function(X[test]))
    # The leave-one-out shortcut is the fastest choice, but with thousands of levels it needs gigabytes.
    many_levels = X.select_dtypes(exclude="number").nunique().sum() > 1000
    search = RidgeCV(PENALTIES, cv=5 if many_levels else None)
    return root_mean_squared_error(y[test], prepared(X, search).fit(X[~test], y[~test]).predict(X[test]))


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
