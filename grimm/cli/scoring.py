"""`grimm evaluate` and `grimm similarity`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import grimm
from grimm.cli.app import app, examples
from grimm.cli.input_options import IdColumn, SequenceColumn
from grimm.cli.options import (
    AsJson,
    External,
    ProjectOption,
    TrainedOnOption,
    VersionArgument,
    aligning,
    external_files,
)
from grimm.cli.output import say, say_json

if TYPE_CHECKING:
    from grimm.evaluation.results import Evaluation
    from grimm.evaluation.wording import Grid
    from grimm.similarity import Search


def _text(table: "Grid") -> str:
    from tabulate import tabulate

    header = [title.replace(": ", "\n") for title in table.header]
    align = ["left", *["right"] * (len(header) - 1)]
    return tabulate(table.rows, header, disable_numparse=True, colalign=align)


@app.command(
    epilog=examples(
        "grimm evaluate predictions.tsv --version ec --name my_model",
        "grimm evaluate fold_2.csv --version my_split --fold 2 --against other.csv",
        "grimm evaluate predictions.tsv --version ec_2025_04 --trained-on ec_2025_01",
        "grimm evaluate terms.tsv --truth true_terms.tsv --ontology go-basic.obo",
        "grimm evaluate price_maxsep.csv --truth price-149.csv",
    )
)
@aligning
def evaluate(
    predictions: Annotated[
        Path, typer.Argument(help="Labels, scores of labels or numbers; or a known tool's output.")
    ],
    version: Annotated[
        str | None,
        typer.Option(
            "--version", metavar="VERSION", help="The version or snapshot folder to score on."
        ),
    ] = None,
    truth: Annotated[Path | None, typer.Option(help="A table of true labels instead.")] = None,
    trained_on: TrainedOnOption = None,
    fold: Annotated[int | None, typer.Option(help="The fold that the model trained on.")] = None,
    against: Annotated[
        Path | None, typer.Option(help="Another model's predictions, for a paired comparison.")
    ] = None,
    column: Annotated[str | None, typer.Option(help="The column of predictions.")] = None,
    id: IdColumn = None,
    sequence: SequenceColumn = None,
    labels: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The truth's column of labels.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The truth's column of numbers.")
    ] = None,
    ontology: Annotated[
        Path | None, typer.Option(help="An OBO file, for CAFA's measures of the labels.")
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(help="Each term's weight. Default: from train.")
    ] = None,
    cafa: Annotated[
        int | None,
        typer.Option(metavar="5", help="That competition's settings. Default: CAFA-evaluator's."),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(help="Call a label at this score or above. Default: tuned on validation."),
    ] = None,
    zero_shot: Annotated[
        bool, typer.Option("--zero-shot", help="The model can name labels that train lacks.")
    ] = False,
    external: External = None,
    name: Annotated[str | None, typer.Option(help="The model's name. Default: the file's.")] = None,
    store: Annotated[bool, typer.Option(help="Keep the result in the project.")] = True,
    floor: Annotated[
        float, typer.Option(help="Report the identity below which the score falls under this.")
    ] = 0.5,
    resamples: Annotated[
        int, typer.Option(help="Groups of clusters for the intervals, up to 1000; 0 for none.")
    ] = 200,
    seed: Annotated[int, typer.Option(help="The seed of the resamples.")] = 0,
    full: Annotated[bool, typer.Option("--full", help="Print every metric and table.")] = False,
    project: ProjectOption = None,
    *,
    search: "Search",
    as_json: AsJson = False,
) -> None:
    """Score predictions, with intervals and the curve against identity to train."""
    evaluation = grimm.evaluate(
        predictions,
        version=version,
        truth=truth,
        trained_on=trained_on,
        fold=fold,
        against=against,
        column=column,
        id=id,
        sequence=sequence,
        labels=labels,
        target=target,
        ontology=ontology,
        weights=weights,
        cafa=cafa,
        threshold=threshold,
        zero_shot=zero_shot,
        project=project,
        external=external_files(external),
        name=name,
        store=store,
        search=search,
        floor=floor,
        resamples=resamples,
        seed=seed,
    )
    if as_json:
        return say_json(evaluation.summary())
    _say_evaluation(evaluation, full)


def _say_evaluation(evaluation: "Evaluation", full: bool) -> None:
    from grimm.evaluation import wording

    blocks = [
        _text(wording.interval_grid(evaluation)),
        _text(wording.metric_grid(evaluation, brief=not full)),
    ]
    notes = wording.notes(evaluation)
    if curve := evaluation.curve:
        notes.insert(0, wording.curve_sentence(curve))
    if curve and full:
        blocks += [
            f"R(δ) on {evaluation.partition}, where δ is 1 minus the highest identity to train:",
            _text(wording.curve_grid(curve)),
            _text(wording.sweep_grid(curve)),
        ]
    if not full:
        notes.append(f"--full prints every metric{' and the curve R(δ)' if curve else ''}.")
    if evaluation.comparison:
        title = f"{evaluation.model} minus {evaluation.comparison.against}, paired:"
        blocks += [title, _text(wording.comparison_grid(evaluation))]
    say(wording.heading(evaluation), *blocks, "\n".join(notes))


@app.command(
    epilog=examples(
        "grimm similarity ec",
        "grimm similarity my_split --engine mmseqs --external price=price.csv",
    )
)
@aligning
def similarity(
    version: VersionArgument,
    external: External = None,
    sample: Annotated[
        int | None, typer.Option(metavar="N", help="Estimate from N train sequences. Default: all.")
    ] = None,
    project: ProjectOption = None,
    *,
    search: "Search",
    as_json: AsJson = False,
) -> None:
    """Compare train with each other set, beside a random split: the paper's Table 1."""
    from grimm.evaluation import wording

    table = grimm.similarity_table(
        version,
        external=external_files(external),
        sample=sample,
        project=project,
        search=search,
    )
    if as_json:
        return say_json(table.model_dump(mode="json"))
    grids = wording.similarity_grid(table), wording.pairs_grid(table)
    say(*map(_text, grids), wording.similarity_note(table))
