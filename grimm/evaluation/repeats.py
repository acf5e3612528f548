"""Refuse several runs that are stacked in one table, such as seeds or models.

Merged, each record would get the best of all runs, which no single run gives.
"""

import re

import numpy as np

from grimm.base.arrays import Ints, Mask, codes, first_rows, paired
from grimm.base.column_names import folded
from grimm.core.table import Table
from grimm.evaluation.guesses import candidates
from grimm.evaluation.predictions import Predictions
from grimm.evaluation.target import Target
from grimm.sources.accessions import exact_text

_RUN = re.compile(
    r"(random)?(seed|model|run|rep|repeat|replicate|trial|epoch|step|checkpoint|method|tool)"
    r"(id|name|number|no)?"
)


def refuse_stacked_runs(found: Predictions, table: Table, target: Target) -> None:
    """A table may have many rows for an id and fold, as long as they are one answer."""
    case, calls = paired(codes(found.ids)[0], found.fold), found.calls
    if calls is None or case.max() + 1 == len(case):
        return
    unread = {
        name: codes(exact_text(table, name))[0]
        for name in candidates(table)
        if name not in found.read
    }
    runs = [name for name in unread if _RUN.fullmatch(folded(name))]

    def refuse(bad: Mask, rows: Ints, earlier: Ints, what: str, names: list[str]) -> None:
        if not bad.any():
            return
        row, other = rows[bad.argmax()], earlier[bad.argmax()]
        apart = [name for name in names if unread[name][row] != unread[name][other]]
        advice = (
            f"; '{apart[0][:30]}' tells the rows apart. Score each of its values on its own"
            if apart
            else ". Give one row for each id, fold and label"
        )
        cause = f"{found.ids[row]} has {what} on line {table.lines[other]}"
        raise table.error(row, f"{cause}{advice}, or combine the rows as your model would")

    # Labels that are spelt in two ways have two numbers.
    key = paired(case[calls.protein], codes(calls.names)[0][calls.label])
    same_call = first_rows(key)[key]
    rows, earlier = calls.protein, calls.protein[same_call]
    for name in runs:
        refuse(unread[name][rows] != unread[name][earlier], rows, earlier, "this label too", [name])
    if not target.ontology:  # CAFA's rule is that a term's highest score counts
        same_score = np.isclose(calls.score, calls.score[same_call], 1e-4, 0, equal_nan=True)
        refuse(~same_score, rows, earlier, "another score for this label", [*runs, *unread])
    if not (target.one_class_each and found.column) or found.is_matrix:
        return
    # One class for each record leaves a second call no meaning, unless something orders them.
    is_ordered = calls.rank is not None or not np.isnan(calls.score).all()
    cell, _ = codes(table.text(found.column))
    rows, earlier, same_cell = np.arange(len(case)), first_rows(case)[case], first_rows(cell)[cell]
    for name in runs if is_ordered else [*runs, *unread]:
        value = unread[name]
        if (value != value[same_cell]).any():  # otherwise it describes the label
            differs = (value != value[earlier]) & (cell != cell[earlier])
            refuse(differs, rows, earlier, "another call", [name])
