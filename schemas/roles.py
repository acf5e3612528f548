"""What the columns of a table are for."""

from pydantic import BaseModel, Field

# The name of a kind of member; see `grimm.core.members`.
Molecule = str
# The value of an option that asks for no column or file.
NONE = "none"


def noun_of(molecule: Molecule) -> str:
    """What messages call one record."""
    return {"protein": "protein", "nucleotide": "sequence"}.get(molecule, "row")


class Member(BaseModel):
    """Something in a row that must be new when the row is tested."""

    column: str
    kind: Molecule = "protein"


class Roles(BaseModel):
    id: str | None = Field(
        default=None,
        description="The column of ids. Ids were made from the rows if it is null, as the table "
        "had no such column, or 'none', as the user asked for that.",
    )
    members: list[Member] = []
    molecule: Molecule | None = Field(default=None, description="If the user stated it.")
    target: list[str] = Field(default=[], description="One column, or one for each class.")
    kind: str = "none"
    clusters: str | None = Field(default=None, description="The column of given cluster ids.")
    kept: list[str] = Field(default=[], description="The other columns that come along.")

    @property
    def id_column(self) -> str | None:
        return None if self.id == NONE else self.id

    @property
    def sequence(self) -> str | None:
        return self.members[0].column if self.members else None
