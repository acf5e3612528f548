"""Commands that score models, and say how hard a version is."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import grimm
from grimm.base.grid import Grid
from grimm.base.progress import log
from grimm.cli import options
from grimm.cli.command import argument, command, option
from grimm.cli.output import say, say_json

if TYPE_CHECKING:
    from grimm.evaluation.results import Evaluation


@command(
    "grimm evaluate predictions.tsv --version ec --name my_model",
    "grimm evaluate fold_2.csv --version my_split --fold 2 --against other.csv",
    "grimm evaluate predictions.tsv --version ec_2025_04 --trained-on ec_2025_01",
    "grimm evaluate terms.tsv --truth true_terms.tsv --ontology go-basic.obo",
    "grimm evaluate scores.csv --truth scans.csv --id mutant --target score --by assay",
    "grimm evaluate price_maxsep.csv --truth price-149.csv",
    predictions=argument(Path, "Labels, scores of labels or numbers; or a known tool's output."),
    version=options.ON_VERSION,
    truth=option(Path, "A table of true labels instead."),
    **options.TRAINING,
    against=option(Path, "Another model's predictions, for a paired comparison."),
    by=option(
        list[str],
        "Also score each group, and their mean. Repeated, it averages level by level.",
        metavar="COLUMN",
    ),
    column=option(str, "The column of predictions."),
    **options.KEYS,
    labels=option(str, "The truth's column of labels.", metavar="COLUMN"),
    **options.TARGET,
    **options.MASK,
    **options.ONTOLOGY,
    weights=option(Path, "Each term's weight. Default: from train."),
    cafa=option(int, "That competition's settings. Default: CAFA-evaluator's.", metavar="5"),
    threshold=option(float, "Call a label at this score or above. Default: tuned on validation."),
    zero_shot=option(bool, "The model can name labels that train lacks.", "--zero-shot"),
    **options.EXTERNAL,
    name=option(str, "The model's name. Default: the file's."),
    store=option(bool, "Keep the result in the project. Default: keep."),
    curve=option(bool, "Score by identity to train too, which can take a search. Default: do."),
    floor=option(
        float, "Report the identity below which the score falls under this. Default: 0.5."
    ),
    resamples=option(
        int, "Groups of clusters for the intervals, up to 1000; 0 for none. Default: 200."
    ),
    seed=option(int, "The seed of the resamples. Default: 0."),
    full=option(bool, "Print every metric and table.", "--full"),
    **options.PROJECT,
    **options.SEARCH,
    **options.JSON,
)
def evaluate(full: bool = False, as_json: bool = False, **given: Any) -> None:
    """Score predictions, with intervals and the curve against identity to train."""
    evaluation = grimm.evaluate(**given)
    if as_json:
        return say_json(evaluation.summary())
    _say_evaluation(evaluation, full)


def _text(table: Grid) -> str:
    """Long titles take two lines, so that the table fits a terminal."""
    header = [title.replace(": ", "\n") for title in table.header]
    return replace(table, header=header).text() if table.rows else ""


def _say_evaluation(evaluation: "Evaluation", full: bool) -> None:
    from grimm.reporting import wording

    blocks = [
        _text(wording.interval_grid(evaluation)),
        _text(wording.metric_grid(evaluation, brief=not full)),
    ]
    if evaluation.by:
        blocks += [*map(_text, wording.group_grids(evaluation, full))]
        blocks.append(wording.groups_sentence(evaluation))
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
        group = " and group" if evaluation.by else ""
        notes.append(f"--full prints every metric{group}{' and the curve R(δ)' if curve else ''}.")
    if evaluation.comparison:
        title = f"{evaluation.model} minus {evaluation.comparison.against}, paired:"
        blocks += [title, _text(wording.comparison_grid(evaluation))]
    say(wording.heading(evaluation), *blocks, "\n".join(notes))


@command(
    "grimm baseline ec -o homology.tsv",
    "grimm baseline ec --method clean --model facebook/esm2_t6_8M_UR50D -o clean.tsv",
    version=options.VERSION,
    output=option(
        Path, "The table to write. Default: standard output.", "--output", "-o", metavar="FILE"
    ),
    method=option(str, "homology (the default), no_skill, member_mean, or clean (needs PyTorch)."),
    **options.TRAINING,
    **options.EXTERNAL,
    model=option(str, "For clean: an ESM-2 name or folder. Default: the 650M."),
    epochs=option(int, "For clean. Default: 2000."),
    masked_copies=option(int, "For clean: copies of a label's only protein. Default: 10."),
    seed=option(int, "For clean. Default: 1234."),
    **options.PROJECT,
    **options.SEARCH,
    **options.JSON,
)
def baseline(output: Path | None = None, as_json: bool = False, **given: Any) -> None:
    """Write a reference model's predictions, for `grimm evaluate`."""
    from grimm.evaluation.baselines import as_delimited

    predictions = grimm.baseline(output=output, **given)
    if output:
        log.info("Wrote %s rows to %s.", f"{len(predictions):,}", output)
    if as_json:
        say_json(predictions.to_pylist())
    elif not output:
        say(as_delimited(predictions).decode().removesuffix("\n"))


@command(
    "grimm similarity ec",
    "grimm similarity my_split --engine mmseqs --external price=price.csv",
    version=options.VERSION,
    **options.EXTERNAL,
    sample=option(int, "Estimate from N train sequences. Default: all.", metavar="N"),
    **options.PROJECT,
    **options.SEARCH,
    **options.JSON,
)
def similarity(as_json: bool = False, **given: Any) -> None:
    """Compare train with each other set, beside a random split: the paper's Table 1."""
    from grimm.reporting import wording

    table = grimm.similarity_table(**given)
    if as_json:
        return say_json(table.model_dump(mode="json"))
    grids = wording.similarity_grid(table), wording.pairs_grid(table)
    say(*map(_text, grids), wording.similarity_note(table))


@command(
    "grimm report ec",
    "grimm report my_split -o my_split.html",
    "grimm report -o index.html",
    version=argument(
        str,
        "A version, a recipe, REVISION:version or a snapshot folder. Default: the whole project.",
        metavar="[VERSION]",
        required=False,
    ),
    output=option(
        Path, "Default: VERSION.html, or project.html.", "--output", "-o", metavar="FILE"
    ),
    previous=option(str, "Show changes since this. Default: the last release.", metavar="VERSION"),
    predictions=option(list[Path], "Show this model too. Repeatable."),
    **options.EXTERNAL,
    **options.PROJECT,
    **options.SEARCH,
    **options.JSON,
)
def report(as_json: bool = False, **given: Any) -> None:
    """Write one HTML page about a version or the whole project. It works offline."""
    path = grimm.report(**given)
    if as_json:
        return say_json({"report": path})
    say(str(path))
