"""fit, compare, predict, evaluate and show."""

import json
import os
import shlex
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import taut
from taut.cli import console
from taut.cli.demo import demo
from taut.cli.options import (
    Data,
    Group,
    Header,
    Json,
    Memory,
    Missing,
    ModelFile,
    NotMissing,
    Quiet,
    Scheduler,
    Separator,
    Sheet,
    TextEncoding,
    Weight,
    layout,
    option,
    parse_alpha,
    parse_class_weight,
    parse_losses,
    parse_pairs,
    whole_or_word,
)
from taut.errors import UsageError

if TYPE_CHECKING:
    from taut.study import Study

# Plain help: Rich would take longer to import than all the rest.
app = typer.Typer(
    name="taut",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    add_completion=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(asked: bool) -> None:
    if asked:
        console.show(f"taut {taut.__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[bool, Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Fit linear models to a proven optimum, and learn how well they will do on new data.

    \b
    Examples:
      taut fit sample:wine
      taut fit houses.csv --target price -o price.taut
      taut predict price.taut new.csv --keep id
    """


_COMPARE = """Rank the losses that suit the task on the same folds, and test only the winner.

\b
Examples:
  taut compare houses.csv --target price
  taut compare reviews.svm --loss logistic,hinge --scoring auc -o best.taut
"""


@app.command("compare", help=_COMPARE)
@app.command()
def fit(
    context: typer.Context,
    data: Data,
    target: Annotated[str | None, option("COL", "The column to predict.", "--target", "-t")] = None,
    output: Annotated[str | None, option("MODEL", "Save the model here.", "--output", "-o")] = None,
    report: Annotated[str | None, option("HTML", "Write a report to send to others.")] = None,
    summary: Annotated[
        bool, Option("--summary", help="Give all coefficients, with standard errors.")
    ] = False,
    robust: Annotated[bool, Option("--robust", help="As --summary, with robust standard errors.")] = False,
    group: Group = None,
    time: Annotated[
        str | None, option("COL", "Split by this column, so the past predicts the future.")
    ] = None,
    validation: Annotated[str | None, option("FILE", "Tune on this file instead of on folds.")] = None,
    test: Annotated[str | None, option("FILE", "Test on this file. Default: a fifth of DATA.")] = None,
    nested: Annotated[
        bool | None,
        Option(help="Test by nested cross-validation. Default: for small data.", show_default=False),
    ] = None,
    refit: Annotated[bool, Option("--refit", help="After the test, fit the model to all rows.")] = False,
    task: Annotated[str | None, option("NAME", "regression or classification. Default: inferred.")] = None,
    loss: Annotated[
        str | None,
        option(
            "NAME",
            "Regression: squared (default), huber, absolute, quantile. "
            "Classification: logistic (default), hinge, squared_hinge, hard_margin. "
            "Of several, a,b, the best is taken.",
        ),
    ] = None,
    alpha: Annotated[
        str | None, option("A", "The penalty: a number, a list a,b,c to try, or auto (default).")
    ] = None,
    alpha_rule: Annotated[
        str | None, option("RULE", "best (default), or 1se for the largest alpha within a standard error.")
    ] = None,
    degree: Annotated[
        str | None, option("N", "Add products of up to N numbers, or auto. Default: 1.")
    ] = None,
    l1_ratio: Annotated[
        float | None, option("R", "The L1 share of the penalty: 0 is ridge (default), 1 lasso.")
    ] = None,
    multiclass: Annotated[str | None, option("NAME", "joint (default), ovr or ovo.")] = None,
    quantile: Annotated[float | None, option("Q", "The level of the quantile loss. Default: 0.5.")] = None,
    beta: Annotated[
        float | None, option("B", "Where the huber loss turns linear. Default: from the residuals.")
    ] = None,
    max_norm: Annotated[
        float | None, option("R", "The largest length that the coefficients may have.")
    ] = None,
    weight: Weight = None,
    class_weight: Annotated[
        list[str] | None, option("LABEL=W", "A class's weight (repeatable), or balanced.")
    ] = None,
    standardize: Annotated[
        bool | None,
        Option(help="Penalise numbers on one scale. Default: all but sparse matrices.", show_default=False),
    ] = None,
    cv: Annotated[
        str | None, option("K", "The number of folds, or loo to leave one out. Default: 5.")
    ] = None,
    scoring: Annotated[
        str | None, option("NAME", "Choose by rmse, mae, r2, accuracy, log_loss or auc. Default: the loss.")
    ] = None,
    solver: Annotated[
        str | None,
        option("NAME", "auto (default), or a textbook method: gd, sgd, newton, annealing, genetic."),
    ] = None,
    tol: Annotated[float | None, option("GAP", "The relative gap to prove. Default: 1e-6.")] = None,
    max_passes: Annotated[int | None, option("N", "Stop after this many passes over the data.")] = None,
    seed: Annotated[int | None, option("N", "Seeds the test set and the folds. Default: 0.")] = None,
    drop: Annotated[list[str] | None, option("COL", "Ignore a column (repeatable).")] = None,
    role: Annotated[
        list[str] | None, option("COL=ROLE", "number, category, date, text or ignored (repeatable).")
    ] = None,
    missing: Missing = None,
    not_missing: NotMissing = None,
    decimal: Annotated[str | None, option("MARK", "The decimal mark, . or , Default: detected.")] = None,
    date_order: Annotated[str | None, option("ORDER", "dmy or mdy, for dates such as 03/04/2024.")] = None,
    separator: Separator = None,
    encoding: TextEncoding = None,
    header: Header = None,
    sheet: Sheet = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Tune and fit a model, and test it on held-out rows.

    \b
    Examples:
      taut fit census.csv.gz --target income -o income.taut --report income.html
      taut fit visits.csv --target cost --group patient --summary
      taut fit sales.xlsx --target revenue --loss huber --role store=category
      taut fit clicks/ --target bought --memory 2GB
      taut fit train.svm --test test.svm --loss hinge --json
    """
    for path in (output, report):
        _check_output(path, data, validation, test)
    if output and report and os.path.realpath(output) == os.path.realpath(report):
        raise UsageError("The model and the report have the same name. Choose another for one.")
    options: dict[str, Any] = layout(separator, encoding, header, sheet) | {
        "test": test,
        "validation": validation,
        "group": group,
        "time": time,
        "nested": nested,
        "refit": refit,
        "memory": memory,
        "scheduler": scheduler,
        "task": task,
        "loss": loss and parse_losses(loss),
        "degree": whole_or_word(degree),
        "alpha_rule": alpha_rule,
        "scoring": scoring,
        "alpha": None if alpha is None else parse_alpha(alpha),
        "l1_ratio": l1_ratio,
        "multiclass": multiclass,
        "quantile": quantile,
        "beta": beta,
        "max_norm": max_norm,
        "weight": weight,
        "class_weight": parse_class_weight(class_weight) if class_weight else None,
        "standardize": standardize,
        "cv": whole_or_word(cv),
        "solver": solver,
        "tol": tol,
        "max_passes": max_passes,
        "random_state": seed,
        "drop": drop,
        "roles": parse_pairs(role or [], "--role takes COLUMN=ROLE"),
        "missing": missing,
        "not_missing": not_missing,
        "decimal": decimal,
        "date_order": date_order,
    }
    job = taut.compare if context.info_name == "compare" else taut.fit
    with console.working("Starting", quiet) as progress:
        study = job(data, target, progress=progress, **{k: v for k, v in options.items() if v is not None})
        progress("Summing up")
        terms = study.summary(robust) if summary or robust else None
        if report:
            study.report(report, terms, shlex.join(["taut", *sys.argv[1:]]))
    if output:
        study.model.save(output)
    _show_study(study, as_json, quiet, terms)


@app.command()
def predict(
    model: ModelFile,
    data: Data,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability, as p_<class>.")] = False,
    keep: Annotated[list[str] | None, option("COL", "Copy a column to the output (repeatable).")] = None,
    output: Annotated[
        str | None, option("FILE", "Write here: CSV, or by its ending .xlsx or .parquet.", "--output", "-o")
    ] = None,
    separator: Separator = None,
    encoding: TextEncoding = None,
    header: Header = None,
    sheet: Sheet = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
) -> None:
    """Write a prediction for each row, as CSV.

    \b
    Examples:
      taut predict income.taut people.csv --proba --keep id -o scored.csv
      cat people.csv | taut predict income.taut -
    """
    from taut.model.atomic import replacing
    from taut.report import as_csv, prediction_frames, write_parquet, write_workbook
    from taut.tables import Reading

    _check_output(output, data, model)
    notes: list[str] = []
    reading = Reading(**layout(separator, encoding, header, sheet))
    frames = prediction_frames(taut.load(model), data, reading, proba, keep or [], notes, memory, scheduler)
    if output:
        with console.working("Predicting", quiet), replacing(output) as stream:
            if output.lower().endswith((".parquet", ".pq")):
                write_parquet(frames, stream)
            elif output.lower().endswith(".xlsx"):
                write_workbook(frames, stream)
            else:
                stream.writelines(part.encode() for part in as_csv(frames))
    else:
        console.show_csv(as_csv(frames))
    console.say("warning", [] if quiet else notes)


@app.command()
def evaluate(
    model: ModelFile,
    data: Data,
    target: Annotated[
        str | None, option("COL", "The true values. Default: as in training.", "--target", "-t")
    ] = None,
    weight: Weight = None,
    group: Group = None,
    missing: Missing = None,
    not_missing: NotMissing = None,
    separator: Separator = None,
    encoding: TextEncoding = None,
    header: Header = None,
    sheet: Sheet = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Score a saved model on rows whose target is known.

    \b
    Example:
      taut evaluate income.taut last_month.csv
    """
    with console.working("Scoring", quiet):
        study = taut.evaluate(
            taut.load(model),
            data,
            target,
            weight=weight,
            group=group,
            memory=memory,
            scheduler=scheduler,
            missing=missing or (),
            not_missing=not_missing or (),
            **layout(separator, encoding, header, sheet),
        )
    _show_study(study, as_json, quiet)


@app.command()
def show(model: ModelFile, as_json: Json = False) -> None:
    """Print a saved model's certificate, columns and largest effects."""
    from taut.report import describe_model, model_as_dict

    loaded = taut.load(model)
    if as_json:
        console.show_json(model_as_dict(loaded))
    else:
        console.show(describe_model(loaded))


app.command()(demo)


def _check_output(output: str | None, *sources: Any) -> None:
    from taut.model.atomic import check_output
    from taut.tables import expand_paths

    if output is not None:
        inputs: list[Any] = [path for source in sources for path in expand_paths(source, False)]
        check_output(output, inputs + ([sys.stdin.fileno()] if "-" in sources else []))


def _show_study(study: "Study", as_json: bool, quiet: bool, summary: Any = None) -> None:
    from taut.report import describe_results

    if as_json:
        console.show_json(
            study.to_dict() | ({} if summary is None else {"summary": json.loads(summary.write_json())})
        )
    else:
        console.show(describe_results(study, summary))
    console.say("warning", [] if quiet else study.warnings)
