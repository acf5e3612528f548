"""The kinds of member. Each reads its cells, and says which two of them are related."""

from grimm.base.errors import GrimmError
from grimm.core.members.kind import MemberKind
from grimm.core.members.sequences import Nucleotides, Proteins
from grimm.core.table import Table

MEMBER_KINDS: dict[str, MemberKind] = {kind.name: kind for kind in (Proteins(), Nucleotides())}


def member_kind(name: str) -> MemberKind:
    if name not in MEMBER_KINDS:
        raise GrimmError(f"molecule: '{name}' is not one of {', '.join(MEMBER_KINDS)}")
    return MEMBER_KINDS[name]


def stated_molecule(written: str | None) -> str | None:
    """What --molecule says, or None if the letters are to tell."""
    name = (written or "auto").lower()
    if name == "auto":
        return None
    return member_kind("nucleotide" if name in ("dna", "rna") else name).name


def with_clean_sequences(table: Table) -> Table:
    return _stated(table).cleaned(table, str(table.roles.sequence))


def molecule_of(table: Table) -> str:
    """The kind of a table's clean member."""
    return _stated(table).told(table, str(table.roles.sequence))


def _stated(table: Table) -> MemberKind:
    return member_kind(table.roles.molecule or "protein")
