"""The kinds of target, one module each. Ask `kind_of(record)` rather than compare names."""

from grimm.model.table import Values
from grimm.model.targets.classes import Classes
from grimm.model.targets.ec import ECNumbers
from grimm.model.targets.kind import Kind
from grimm.model.targets.number import Number
from grimm.model.targets.ontology import Terms, with_ancestors
from grimm.model.targets.unlabelled import Unlabelled
from grimm.schemas.manifest import LabelKind, VersionRecord

__all__ = ["KINDS", "Kind", "Values", "kind_of", "with_ancestors"]

KINDS: dict[LabelKind, Kind] = {
    kind.name: kind for kind in (ECNumbers(), Classes(), Terms(), Number(), Unlabelled())
}


def kind_of(record: VersionRecord) -> Kind:
    return KINDS[record.label_kind]
