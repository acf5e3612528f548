"""Positions are compared by number, so two scans must number one wild type alike."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc
import scipy

from grimm.base.errors import GrimmError
from grimm.core.members.names import substitutions
from grimm.schemas.roles import Roles

# Two stretches are the same if this share of their letters is, and chance would hardly give that.
ALIKE, BY_CHANCE = 0.8, 0.001
USUAL_MATCH = 0.07  # how often two residues are the same by chance
_ADVICE = "Both must be scans of one wild type, with the same numbers for its positions"

Letters = dict[int, str]


def wild_letters(roles: Roles | None, *rows: pa.Table) -> Letters:
    """What the stated wild type and the rows' codes tell of each position, if they are a scan."""
    if not (roles and (options := roles.options) and options.is_scan):
        return {}
    letters = dict(enumerate(options.wild_type or "", options.start))
    for table in rows:
        codes = pc.unique(substitutions(table["sequence"])[1]).to_pylist()
        letters |= {int(code[1:-1]): code[0] for code in codes}
    return {position: letter.replace("U", "T") for position, letter in letters.items()}


def refuse_other_letters(here: str, ours: Letters, there: str, theirs: Letters) -> None:
    for position in sorted(ours.keys() & theirs.keys()):
        if ours[position] != theirs[position]:
            raise GrimmError(
                f"position {position} is {ours[position]} in {here}, and {theirs[position]} in "
                f"{there}. {_ADVICE}"
            )


def refuse_other_numbering(here: str, ours: Letters, there: str, theirs: Letters) -> None:
    """Also if the numbers do not overlap, as those of a domain and of its whole protein."""
    refuse_other_letters(here, ours, there, theirs)
    if not (ours and theirs):
        return
    counts = Counter(theirs.values())
    match = sum(counts[letter] for letter in ours.values()) / len(ours) / len(theirs)
    match = max(match, USUAL_MATCH)
    if match ** len(ours.keys() & theirs.keys()) < BY_CHANCE:
        return
    shifts = sorted({own - other for own in ours for other in theirs} - {0})
    for shift in shifts:
        same = [letter == ours[n + shift] for n, letter in theirs.items() if n + shift in ours]
        chance = len(shifts) * scipy.special.bdtrc(sum(same) - 1, len(same), match)
        if sum(same) >= ALIKE * len(same) and chance < BY_CHANCE:
            raise GrimmError(f"{here} has the positions of {there}, moved by {shift}. {_ADVICE}")
