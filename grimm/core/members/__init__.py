"""The kinds of member. Each reads its cells, and says which two of them are related."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Column, Ints, codes, distinct_pairs
from grimm.base.errors import GrimmError
from grimm.base.strands import sequence_ranks
from grimm.core.members.kind import MemberKind
from grimm.core.members.names import Groups, Positions
from grimm.core.members.sequences import Nucleotides, Proteins
from grimm.core.members.several import Pool, Several, in_any_order, member_clusters
from grimm.core.members.smiles import SmallMolecules
from grimm.core.records import one_of
from grimm.core.table import Table
from grimm.schemas.recipe import Recipe
from grimm.schemas.roles import ROW_OF, Member, Roles

MEMBER_KINDS: dict[str, MemberKind] = {
    kind.name: kind for kind in (Proteins(), Nucleotides(), SmallMolecules(), Groups(), Positions())
}


def member_kind(name: str) -> MemberKind:
    if name.startswith(ROW_OF):
        return kinds_in(name)
    if name not in MEMBER_KINDS:
        raise GrimmError(f"this GRIMM knows no member of the kind '{name}'")
    return MEMBER_KINDS[name]


def kinds_in(molecule: str) -> Several:
    return Several(molecule, [*map(member_kind, molecule.removeprefix(ROW_OF).split(", "))])


def has_new_sequence(members: Iterable[Member]) -> bool:
    """Whether a sequence must be new, so that identity plays a part."""
    return any(member.new and member_kind(member.kind).is_aligned for member in members)


def clusters_of_rows(
    rows: pa.Table, roles: Roles | None, *, free: bool = True
) -> tuple[Ints, Ints]:
    """Pairs of a row and a cluster. With `free`, a member that need not be new counts as one."""
    if not (roles and roles.several_members):
        return np.arange(len(rows)), codes(rows["cluster"])[0]
    row, cluster = member_clusters(rows["cluster"])
    if free and not all(member.new for member in roles.members):
        for pool in Pool.all_of(rows["sequence"], kinds_in(roles.kind_of_rows)):
            own = ~pool.must_be_new(roles.members)
            row = np.append(row, pool.row[own])
            cluster = np.append(cluster, pool.member[own] + cluster.max(initial=-1) + 1)
    return distinct_pairs(row, cluster)


def copy_numbers(cells: Column, molecule: str) -> Ints:
    """A number for each row, which its copies share: the other strand, or a pair reversed."""
    kind = member_kind(molecule)
    return (
        in_any_order(cells, kind) if isinstance(kind, Several) else sequence_ranks(cells, molecule)
    )


def stated_molecule(written: str | None) -> str | None:
    """What --molecule says, or None if the letters are to tell."""
    name = (written or "auto").lower()
    if name == "auto":
        return None
    name = "nucleotide" if name in ("dna", "rna") else name
    return one_of("molecule", name, ("protein", "nucleotide"))


def with_clean_sequences(table: Table) -> Table:
    return _stated(table).cleaned(table, str(table.roles.sequence))


def molecule_of(table: Table) -> str:
    """The kind of a table's clean member."""
    return _stated(table).told(table, str(table.roles.sequence))


def one_molecule(here: str, ours: str, there: str, theirs: str) -> str:
    """The kind of member that two places must share."""
    if ours != theirs:
        raise GrimmError(
            f"{here} holds {member_kind(ours).nouns}, but {there} holds "
            f"{member_kind(theirs).nouns}. If they are of one kind, name it with --molecule"
        )
    return ours


def _stated(table: Table) -> MemberKind:
    return member_kind(table.roles.molecule or "protein")


def bound_in_words(recipe: Recipe, roles: Roles | None, noun: str) -> str:
    if not (roles and roles.several_members and recipe.scheme.keeps_clusters):
        return recipe.bound(noun)
    new = [member for member in roles.members if member.new]
    names = " or ".join(f"'{member.column}'" for member in new)
    links = dict.fromkeys(member_kind(member.kind).linked_when(recipe) for member in new)
    return f"No {names} of a test row is linked to a member of a train row: {'; '.join(links)}."
