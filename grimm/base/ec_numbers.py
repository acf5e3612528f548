"""EC numbers as people write them."""

import re

from grimm.base.cells import BLANKS

COMPLETE_EC = re.compile(r"\d+\.\d+\.\d+\.n?\d+", re.ASCII)
_PARTIAL_EC = re.compile(r"[1-9-](\.([1-9]\d?|n\d*|-)){0,3}\.?", re.ASCII)
FOUR_FIELDS = re.compile(r"\d+(\.(n?\d+|-)){3}", re.ASCII)
_SPREADSHEET_VALUE = re.compile(r"[\d.:/ e+,-]+|\d+-[a-z]{3}(-\d+)?|[a-z]{3}-\d+")


def ec_numbers(cell: str) -> list[str]:
    """The complete and the partial EC numbers in a cell."""
    if cell.lower() in BLANKS:
        return []
    if re.fullmatch(r"\d{1,3}(,\d{3})+|\d,\d+", cell):
        raise _not_ec(cell)
    unprefixed = re.sub(r"\be\.?c\.?(?![a-z])[\s:_-]*", " ", cell.lower())
    numbers = [word for word in re.findall(r"[^\s;,|\[\]'\"]+", unprefixed) if word not in BLANKS]
    for number in numbers:
        if not (FOUR_FIELDS.fullmatch(number) or _PARTIAL_EC.fullmatch(number)):
            raise _not_ec(cell)
    return numbers


def _not_ec(cell: str) -> ValueError:
    if _SPREADSHEET_VALUE.fullmatch(cell.lower()):
        return ValueError(
            f"{cell[:60]!r} is not an EC number. A spreadsheet may have turned one into a date "
            "or a number: import that column as text"
        )
    return ValueError(f"{cell[:60]!r} is not an EC number such as 1.1.1.1")


def complete_ec_numbers(cell: str) -> list[str]:
    return [number for number in ec_numbers(cell) if COMPLETE_EC.fullmatch(number)]
