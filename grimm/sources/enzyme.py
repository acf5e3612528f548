"""The ENZYME database: names of EC numbers, and where obsolete ones went."""

import re
from collections.abc import Iterator

import pyarrow as pa

from grimm.base.ec_numbers import COMPLETE_EC
from grimm.base.errors import GrimmError
from grimm.sources.inputs import Input, Readable, as_input, read_text

MAX_ENTRIES = 200_000
_SCHEMA = pa.schema((name, pa.string()) for name in ("ec", "name", "status", "current", "targets"))


def read_enzyme(given: Readable) -> pa.Table:
    """Each number's `ec`, `name`, `status`, `current` and direct `targets`.

    `current` is the number in use that a chain of one-to-one transfers ends in, or null.
    Obsolete numbers have no name.
    """
    source = as_input(given)
    names: dict[str, str] = {}
    targets: dict[str, list[str]] = {}
    statuses: dict[str, str] = {}
    for line, ec, description in _entries(source):
        if description.lower().startswith("transferred entry"):
            status, targets[ec] = "transferred", COMPLETE_EC.findall(description)
            if not targets[ec]:
                raise GrimmError(f"{source}, line {line}: {ec} is transferred to no EC number")
        elif description.lower().startswith("deleted entry"):
            status = "deleted"
        else:
            status, names[ec] = "current", description.removesuffix(".")
        if ec in statuses:
            raise GrimmError(f"{source}, line {line}: {ec} has a second entry")
        if len(statuses) == MAX_ENTRIES:
            raise GrimmError(f"{source}, line {line}: past the limit of {MAX_ENTRIES:,} entries")
        statuses[ec] = status
    if not statuses:
        raise GrimmError(f"{source}: not an ENZYME file: it has no line like 'ID   1.1.1.1'")
    ends = _chain_ends(targets)
    columns = [
        list(statuses),
        [names.get(ec, "") for ec in statuses],
        list(statuses.values()),
        [ends[ec] if ends.get(ec) in names else None for ec in statuses],
        ["; ".join(targets.get(ec, [])) for ec in statuses],
    ]
    return pa.table(columns, schema=_SCHEMA)


def _chain_ends(targets: dict[str, list[str]]) -> dict[str, str]:
    """Where one-to-one transfers lead. A cycle ends in one of its own, obsolete, numbers."""
    ends = {ec: found[0] for ec, found in targets.items() if len(found) == 1}
    for _ in range(len(ends).bit_length()):  # each round doubles the steps taken
        ends = {ec: ends.get(end, end) for ec, end in ends.items()}
    return ends


def _entries(source: Input) -> Iterator[tuple[int, str, str]]:
    """Each entry's line, number and description."""
    text = read_text(source).decode()
    line, place = 1, 0
    start, ec, description = 0, "", []
    for found in re.finditer(r"^(ID|DE|//)(.*)", text, re.MULTILINE):
        line, place = line + text.count("\n", place, found.start()), found.start()
        kind, content = found[1], found[2].strip()
        if kind == "DE" and ec:
            # A line that breaks after a hyphen continues the same word.
            description.append(content if content.endswith("-") else content + " ")
        elif kind == "ID" and not ec:
            if not COMPLETE_EC.fullmatch(content):
                raise GrimmError(
                    f"{source}, line {line}: not an ENZYME file: {content[:40]!r} is no EC number"
                )
            start, ec, description = line, content, []
        elif kind == "//" and description and ec:
            yield start, ec, "".join(description).strip()
            ec = ""
        elif kind != "//" or ec:
            raise GrimmError(
                f"{source}, line {line}: an ENZYME entry needs an ID line, DE lines and '//', "
                "in that order"
            )
    if ec:
        raise GrimmError(f"{source}, line {start}: the file ends inside {ec}; it is truncated")
