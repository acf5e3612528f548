"""An ontology from an OBO file, such as the Gene Ontology's go-basic.obo."""

import re
from dataclasses import dataclass, field

import pyarrow as pa

from grimm.base.errors import GrimmError
from grimm.sources.inputs import Readable, as_input

SCHEMA = pa.schema(
    {
        "term": pa.string(),
        "name": pa.string(),
        "namespace": pa.string(),
        "parents": pa.list_(pa.string()),
        "current": pa.string(),
    }
)
# Definitions, synonyms and references are most of a file, and take most of the time to parse.
_UNUSED_LINE = re.compile(
    rb"^(?!(?:id|name|(?:default-)?namespace|alt_id|is_a|relationship|is_obsolete|replaced_by):)"
    rb"[\w-]+:.*\n?",
    re.MULTILINE,
)


@dataclass
class _Term:
    name: str = ""
    namespace: str = ""
    parents: set[str] = field(default_factory=set)
    obsolete: bool = False
    successors: set[str] = field(default_factory=set)


def read_ontology(file: Readable) -> pa.Table:
    """One row per id, sorted.

    A term in use has its `parents` by `is_a` and `part_of`, and itself as `current`. A former id
    has the one term that stands for it today as `current`, or null if there is none.
    """
    source = as_input(file)
    terms = _parsed(str(source), source.text or b"")
    if all(term.obsolete for term in terms.values()):
        raise GrimmError(f"{source}: not an OBO file with terms; it has no [Term] in use")
    rows = []
    for id, term in sorted(terms.items()):
        parents = {_current(parent, terms) for parent in term.parents if not term.obsolete}
        rows.append(
            (id, term.name, term.namespace, sorted(filter(None, parents)), _current(id, terms))
        )
    return pa.table([list(column) for column in zip(*rows, strict=True)], schema=SCHEMA)


def _parsed(place: str, text: bytes) -> dict[str, _Term]:
    import fastobo

    if b"[Term]" not in text:
        return {}
    try:
        document = fastobo.loads(_UNUSED_LINE.sub(b"", text).decode() + "\n", threads=1)
    except (SyntaxError, ValueError) as error:
        # The parser saw fewer lines than the file has, so the line is found by its text.
        line = str(getattr(error, "text", "")).strip()
        start = text.find(line.encode()) if line else -1
        if start >= 0:
            place += ", line " + str(text.count(b"\n", 0, start) + 1)
        raise GrimmError(f"{place}: not valid OBO: {(line or str(error))[:80]!r}") from None
    header = {clause.raw_tag(): clause.raw_value() for clause in document.header}
    terms: dict[str, _Term] = {}
    alternatives = []
    for frame in document:
        if not isinstance(frame, fastobo.term.TermFrame):
            continue
        id = str(frame.id)
        term = terms.setdefault(id, _Term(namespace=header.get("default-namespace", "")))
        for clause in frame:
            match clause.raw_tag(), clause.raw_value():
                case "name", name:
                    term.name = name.strip()
                case "namespace", namespace:
                    term.namespace = namespace
                case "is_a", parent:
                    term.parents.add(parent)
                case "relationship", relation if relation.split()[0] in ("part_of", "BFO:0000050"):
                    term.parents.add(relation.split()[1])
                case "is_obsolete", flag:
                    term.obsolete = flag == "true"
                case "replaced_by", successor:
                    term.successors.add(successor)
                case "alt_id", alternative:
                    alternatives.append((alternative, id))
    for alternative, id in alternatives:
        terms.setdefault(alternative, _Term(obsolete=True)).successors.add(id)
    return terms


def _current(id: str, terms: dict[str, _Term]) -> str | None:
    """Follow replacements to a term in use. Which of several a record gets is not known."""
    seen = set()
    while id in terms and id not in seen:
        term = terms[id]
        if not term.obsolete:
            return id
        if len(term.successors) != 1:
            break
        seen.add(id)
        (id,) = term.successors
    return None
