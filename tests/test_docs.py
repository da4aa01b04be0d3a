"""The manual's examples run, its links lead somewhere, and its reference and conversions are true."""

import dataclasses
import inspect
import re
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import typer
from sklearn import linear_model, naive_bayes, svm

import taut
from taut.cli.commands import app
from taut.tables import Reading

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"`([^`]+)`")


def text_of(name):
    return (ROOT / name).read_text(encoding="utf-8")


def rows_of(text):
    return [line.split(" | ") for line in text.splitlines() if line.startswith("| ")]


def section(name, heading):
    return re.split(r"\n##+ ", text_of(name).partition(f"# {heading}\n")[2])[0]


# The examples.


def write_files():
    """The files that the examples name."""
    rng, n = np.random.default_rng(0), 600
    rooms, district = rng.integers(1, 7, n), rng.choice(["Harbour", "Hill", "Centre"], n)
    day = (np.datetime64("2023-01-01") + rng.integers(0, 700, n)).astype(str)
    value = 50 * rooms + 40 * (district == "Harbour") + rng.normal(0, 20, n)
    common = pl.DataFrame({"id": np.arange(n), "rooms": rooms, "district": district})
    for name in ("houses", "new", "sold"):
        common.with_columns(sold=day, price=value).write_csv(f"{name}.csv")
    common.with_columns(patient=rng.integers(0, 60, n), cost=value).write_csv("visits.csv")
    common.with_columns(day=day, units=value).write_csv("sales.csv")
    common.with_columns(bought=value > 200).write_parquet("clicks/part-0.parquet", mkdir=True)


def given_names():
    """The variables that the examples take for granted."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 4))
    y, counts = (X[:, 0] + rng.normal(size=150) > 0).astype(int), rng.poisson(np.exp(X[:, 0] / 2))
    names = {"X": X[:100], "y": y[:100], "X_held": X[100:], "y_held": y[100:], "counts": counts[:100]}
    return names | {"np": np, "taut": taut}


def commands_in(block):
    for line in block.replace("\\\n", " ").splitlines():
        for command in line.removeprefix("$ ").split("&&"):
            if (words := shlex.split(command, comments=True))[:1] == ["taut"]:
                yield words


def run(words, monkeypatch):
    with ExitStack() as stack:
        if "--scheduler" in words:  # A cluster on loopback and a local folder stand in for the example's.
            from distributed import LocalCluster

            options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
            cluster = stack.enter_context(LocalCluster(n_workers=1, processes=False, **options))
            words[words.index("--scheduler") + 1] = cluster.scheduler_address
            words[2] = str(Path(Path(words[2]).name).resolve())
        monkeypatch.setattr(sys, "argv", words)
        assert not app(words[1:], prog_name="taut", standalone_mode=False)


@pytest.mark.filterwarnings("ignore:The loss Poisson has no conjugate")
@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(text_of(p))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_files()
    names, printed = given_names(), ""
    for language, block in BLOCK.findall(text_of(page)):
        if language == "python":
            exec(compile(block, str(page), "exec"), names)
        elif language != "text" or page.name != "README.md":
            for words in commands_in(block):
                run(words, monkeypatch)
            printed = capsys.readouterr().out
        else:
            # A gap at the level of rounding differs between processors.
            for line in re.sub(r"\d\.\de-\d+\.", "", block).splitlines():
                assert line == "..." or line in printed


def test_the_example_solver_finds_the_optimum(monkeypatch):
    names = given_names()
    X, y = names["X"], names["y"]
    exec(BLOCK.search(section("docs/architecture.md", "Adding a solver"))[2], names)
    best = taut.LinearClassifier(alpha=0.1).fit(X, y)
    monkeypatch.setattr(
        "taut.solvers.choose.solve_small",
        lambda problem, start, tol, effort, _: names["solve_plainly"](problem, 1e-9, effort),
    )
    plain = taut.LinearClassifier(alpha=0.1).fit(X, y)
    assert plain.certificate_.converged and plain.n_passes_ > 3 * best.n_passes_
    np.testing.assert_allclose(plain.coef_, best.coef_, atol=1e-4)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text_of(page))):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], (path, anchor)


# The reference.

REFERENCE = text_of("docs/reference.md")


def words_in(text):
    return set(re.findall(r"[\w-]+", " ".join(CODE.findall(text))))


def parameters(function):
    found = inspect.signature(function).parameters
    return {name for name, p in found.items() if name != "self" and p.kind is not p.VAR_KEYWORD}


def test_the_reference_has_exactly_the_commands_and_options():
    group = typer.main.get_command(app)
    assert set(re.findall(r"^\| `taut (\w+)", REFERENCE, re.MULTILINE)) == set(group.commands)
    options = {
        spelling
        for command in (group, *group.commands.values())
        for parameter in command.params
        for spelling in parameter.opts + parameter.secondary_opts
        if spelling.startswith("-")
    }
    assert {w for w in words_in(REFERENCE) if re.match(r"--?[a-z]", w)} == options | {"--help", "-h"}


PUBLIC = {name: getattr(home, name) for home in (taut, taut.solvers, taut.demos) for name in home.__all__}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_reference_has_every_public_name_and_parameter(name):
    thing, wanted = PUBLIC[name], {name}
    if callable(thing) and not (inspect.isclass(thing) and issubclass(thing, Exception)):
        wanted |= parameters(thing)
    if name == "fit":
        wanted |= {field.name for field in dataclasses.fields(Reading)}
    if inspect.isclass(thing) and name in taut.__all__:
        for base in (base for base in thing.__mro__ if base.__module__.startswith("taut")):
            # scikit-learn writes the set_..._request methods.
            for member in (m for m in vars(base) if not m.startswith(("_", "set_"))):
                method = getattr(thing, member, None)
                wanted |= {member} | (parameters(method) if inspect.isfunction(method) else set())
    assert wanted - words_in(REFERENCE) == set()


def test_the_defaults_in_the_reference_are_true():
    calls = [call for call in re.findall(r"`(\w+)\((.*?)\)`", REFERENCE) if call[0] in PUBLIC]
    stated = [(name, *pair) for name, inside in calls for pair in re.findall(r"(\w+)=([^,]+)", inside)]
    assert len(stated) > 30
    for name, parameter, value in stated:
        assert inspect.signature(PUBLIC[name]).parameters[parameter].default == eval(value), name


@pytest.mark.filterwarnings("ignore::taut.errors.ConvergenceWarning")
def test_the_reference_has_every_fitted_attribute_and_json_key():
    names = given_names()
    X, y = names["X"], names["y"]
    estimators = [
        taut.LinearClassifier("hinge", [0.1, 1]),
        taut.LinearRegressor(solver="gd"),
        taut.Perceptron(),
    ]
    wanted = {name for e in estimators for name in vars(e.fit(X, y)) if re.fullmatch(r"[a-z]\w+_", name)}
    assert (wanted | set(taut.fit(X, y, alpha=1).to_dict())) - words_in(REFERENCE) == set()


# The conversions.


def conversions(heading):
    rows = rows_of(section("docs/coming-from.md", heading))[1:]
    return [(CODE.search(theirs)[1], CODE.search(ours)[1]) for theirs, ours in rows]


def problem(classes):
    rng = np.random.default_rng(1)
    X = rng.poisson(1.0, (120, 4)) * rng.uniform(0.5, 1.5, (120, 4))
    y = X @ [1.0, -1.0, 0.3, 0.0] + rng.standard_t(4, 120)
    y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y
    return X, y, {"a": 0.07, "r": 0.3, "q": 0.73, "e": 1.2, "C": 0.2}


def predictions(model, X):
    methods = ("decision_function", "predict_proba", "predict")
    return next(
        getattr(model, name)(X)
        for name in methods[isinstance(model, taut.NaiveBayes) :]
        if hasattr(model, name)
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("theirs", "ours"), conversions("scikit-learn"))
def test_scikit_learn_converts(theirs, ours, weighted):
    X, y, names = problem(0 if "Regressor" in ours else 2 if theirs.startswith("SVC") else 3)
    stochastic = "SGD" in theirs  # It only nears its optimum, and divides by the rows whatever their weights.
    weights = 1.0 + np.arange(len(y)) % 3 if weighted and not stochastic else np.ones(len(y))
    peer = eval(theirs, vars(linear_model) | vars(svm) | vars(naive_bayes) | names)
    precise = {
        "tol": None if stochastic else 1e-10,
        "max_iter": 5000 if stochastic else 10**6,
        "random_state": 0,
    }
    peer.set_params(**{k: v for k, v in precise.items() if k in peer.get_params()}).fit(
        X, y, sample_weight=weights
    )
    model = eval(ours, PUBLIC | names | {"n": weights.sum(), "theirs": peer}).fit(X, y, weights)
    np.testing.assert_allclose(predictions(model, X), predictions(peer, X), atol=1e-2 if stochastic else 1e-4)


@pytest.mark.parametrize(("theirs", "ours"), conversions("statsmodels"))
def test_statsmodels_converts(theirs, ours):
    X, y, names = problem(0 if "Regressor" in ours else 3 if "MN" in theirs else 2)
    names |= {"X": X, "y": y, "A": sm.add_constant(X), "n": len(y), "HuberT": sm.robust.norms.HuberT}
    peer = eval(theirs, vars(sm) | names)
    model = eval(ours, PUBLIC | names | {"theirs": peer}).fit(X, y)
    theta = np.column_stack([np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)])
    theta = theta[1:] - theta[0] if len(theta) > 1 else theta
    np.testing.assert_allclose(theta[:, not model.fit_intercept :].ravel(), peer.params.T.ravel(), atol=1e-4)


def test_a_penalty_of_lambda_times_the_squared_norm_is_alpha_of_twice_lambda():
    X, y, _ = problem(2)
    model = taut.LinearClassifier(alpha=2 * 0.3).fit(X, y)
    loss = np.logaddexp(0, (1 - 2 * y) * model.decision_function(X)).mean()
    assert model.certificate_.objective == pytest.approx(loss + 0.3 * (model.coef_**2).sum())
