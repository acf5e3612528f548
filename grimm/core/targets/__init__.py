"""The kinds of target, one module each. Ask `kind_of(record)` rather than compare names."""

from grimm.base.errors import GrimmError
from grimm.core.targets.classes import Classes
from grimm.core.targets.ec import ECNumbers
from grimm.core.targets.kind import Kind
from grimm.core.targets.number import Number
from grimm.core.targets.ontology import Terms, with_ancestors
from grimm.core.targets.residues import Residues
from grimm.core.targets.tasks import Tasks
from grimm.core.targets.unlabelled import Unlabelled
from grimm.schemas.manifest import VersionRecord

__all__ = ["KINDS", "Kind", "kind_of", "with_ancestors"]

# A column is taken for the first that fits it.
KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in (Residues(), ECNumbers(), Tasks(), Terms(), Classes(), Number(), Unlabelled())
}


def kind_of(record: VersionRecord) -> Kind:
    if record.label_kind not in KINDS:
        raise GrimmError(f"{record.name}: this GRIMM knows no target of kind '{record.label_kind}'")
    return KINDS[record.label_kind]
