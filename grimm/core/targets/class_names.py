"""Names of classes and terms as people write them, one or several to a cell."""

import ast
import re
import unicodedata
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, collected, exploded
from grimm.base.cells import MISSING
from grimm.base.progress import log
from grimm.core.table import Table

_DATABASE_IDS = re.compile(r"((GO[:_]|PF|IPR)\d++[\s;,|]*+)+", re.IGNORECASE)
_SPREADSHEET_ERRORS = {"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#SPILL!", "#VALUE!"}
_WHOLE_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})([.]0+|(\.\d+)?[eE]\+\d\d)")
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# A list, tuple or set of quoted names, as Python, NumPy, JSON and R print them.
_NULLS = r"(?:\s*+(?:None|null|nan|NaN|NA)\s*+,?)*+"
_ITEM = rf"{_NULLS}\s*+(?:np\.str_\((?:{_QUOTED})\)|{_QUOTED})\s*+,?"
_QUOTED_LIST = rf"(?:\[|c?\(|\{{)(?:{_ITEM})++{_NULLS}\s*+[\])}}]"
_BARE_LIST = r"\[[^\[\]]*+\]"
# Rows that share an id have their cells joined by ";".
_QUOTED_LISTS = re.compile(rf"(?:(?:{_QUOTED_LIST}|\[\]);?)++")
_FLAG = r"([01](\.0*)?|true|false)"
_MULTI_HOT = rf"(?i)^(array|tensor|c)?[\[(\s]*{_FLAG}([\s,;|\[\]]+{_FLAG})+[\])\s]*$"
_BARE_LISTS = re.compile(rf"(?:{_BARE_LIST}(?:;|$))++")


def class_names(cell: str) -> list[str]:
    """The names in a cell: a printed list, or names between ";", "|" and line breaks."""
    if cell in _SPREADSHEET_ERRORS:
        raise ValueError(f"{cell} is a spreadsheet's error, not a label")
    if _QUOTED_LISTS.fullmatch(cell):
        return [name for item in re.findall(_QUOTED, cell) for name in _separated(_unquoted(item))]
    if _BARE_LISTS.fullmatch(cell):
        if re.fullmatch(r"(?:[\d\s\[\],;]|None)*+", cell):
            return re.findall(r"\d+", cell)
        return _separated(re.sub(r"[\[\],]", ";", cell))
    return _separated(cell)


def _unquoted(item: str) -> str:
    try:
        return str(ast.literal_eval(item)) if "\\" in item else item[1:-1]
    except SyntaxError:
        raise ValueError(f"{item[:60]} is not a quoted name") from None


def _separated(text: str) -> list[str]:
    # A name can hold commas and spaces, so they separate only ids such as GO:0005737.
    if _DATABASE_IDS.fullmatch(text):
        return re.findall(r"[^\s;,|]+", text.upper().replace("_", ":"))
    return [name for part in re.split(r"[;|\n]", text) if (name := part.strip()) not in MISSING]


def class_lists(table: Table, column: str) -> pa.Array:
    """Each row's sorted classes.

    The rest of the column decides what a dash and "none" mean: a dash is a class only beside a
    plus, and "none" is a class unless the other cells are ids of a database.
    """
    cells = pc.unique(table.text(column))
    _refuse_multi_hot(table, column, cells)
    no_class = set()
    if not pc.any(pc.starts_with(cells, "+")).as_py():
        no_class.add("-")
    if pc.any(pc.match_substring_regex(cells, r"^\W*(GO[:_]|PF|IPR)\d{5}")).as_py():
        no_class.add("none")
    spellings: dict[str, str] = {}

    def classes(cell: str) -> list[str]:
        names = [name for name in class_names(cell) if name.lower() not in no_class]
        for name in names:
            # A second spelling would be a class of its own, and pass for a novel one.
            if (first := spellings.setdefault(_plain_spelling(name), name)) != name:
                raise ValueError(
                    f"the class {name[:60]!r} is written {first[:60]!r} elsewhere. "
                    "Use one spelling, or names that differ more"
                )
        return names

    return table.lists(column, classes)


def _refuse_multi_hot(table: Table, column: str, cells: pa.Array) -> None:
    """A flag for each class, as in [0, 1, 0], would give every row the classes 0 and 1."""
    filled = cells.filter(pc.invert(pc.is_in(cells, pa.array([*MISSING, "[]"]))))
    if pc.all(pc.match_substring_regex(filled, _MULTI_HOT)).as_py():
        raise table.error(
            pc.index(table.text(column), filled[0]).as_py(),
            f"'{column}' holds a flag for each class, not the classes' names. List "
            "the names, or give each class a one-hot column and name these: --labels A --labels B",
        )


def _plain_spelling(name: str) -> str:
    """The name without what people and spreadsheets vary. Co and CO differ, and so do 1 and 01."""
    name = unicodedata.normalize("NFKC", name)
    if _WHOLE_NUMBER.fullmatch(name) and (number := float(name)).is_integer():
        return str(int(number))
    name = " ".join(name.rstrip(".").split())
    return name.casefold() if sum(map(str.isalpha, name)) > 3 else name


def plain_number(name: str) -> str:
    """A name as it is after any trip through a data frame: 01, 1.0 and True are 1."""
    if name.lower() in ("true", "false"):
        return str(int(name.lower() == "true"))
    return re.sub(r"^(-?)0*(\d+)(\.0+)?$", r"\1\2", name)


def are_flags(names: Iterable[str]) -> bool:
    return {*map(plain_number, names)} <= {"0", "1"}


def other_spellings(labels: Column, known: Column) -> dict[str, str]:
    """The classes in these lists that `known` writes otherwise, each with that spelling."""
    ours, theirs = ({*pc.unique(pc.list_flatten(each)).to_pylist()} for each in (labels, known))
    spelling = {plain_number(_plain_spelling(name)): name for name in sorted(theirs - ours)}
    found = {name: spelling.get(plain_number(_plain_spelling(name))) for name in ours - theirs}
    return {name: other for name, other in sorted(found.items()) if other}


def spelt_like(labels: pa.Array, known: Column, place: str) -> pa.Array:
    """A second spelling of a class that was trained on would pass for a novel one."""
    if not (others := other_spellings(labels, known)):
        return labels
    example = min(others)
    log.info("Classes are spelt as in %s, such as %r for %r.", place, others[example], example)
    row, names = exploded(labels)
    respelt = pa.array([others.get(name, name) for name in names.to_pylist()])
    return collected(row, respelt, len(labels))


def term_ids(cell: str) -> list[str]:
    """The ids in a cell, also from UniProt's form "cytoplasm [GO:0005737]"."""
    if bracketed := re.findall(r"(?<=\S) \[(\w+:\w+)\](?=\s*(?:;|$))", cell):
        return bracketed
    names = [name for name in class_names(cell) if name.lower() not in ("-", "none")]
    return [term for name in names for term in re.split(r"[,\s]+", name) if term]
