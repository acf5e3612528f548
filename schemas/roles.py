"""What the columns of a table are for."""

from typing import Annotated, Any, Self

from grimm.schemas.settings import Settings
from pydantic import BaseModel, BeforeValidator, Field, model_validator

# The name of a kind of member; see `grimm.core.members`.
Molecule = str
# The value of an option that asks for no column or file.
NONE = "none"
# Rows that are not one sequence: how their `molecule` starts, and the column of their members.
ROW_OF, JOINED = "row of ", "members (made)"
MOST_MEMBERS = 20


def noun_of(molecule: Molecule) -> str:
    """What messages call one record."""
    return {"protein": "protein", "nucleotide": "sequence"}.get(molecule, "row")


class Member(BaseModel):
    """Something in a row that must be new when the row is tested."""

    column: str
    kind: Molecule = "protein"
    new: bool = Field(default=True, description="False if --new names only other members.")


def _listed(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, str) else value


Columns = Annotated[list[str], BeforeValidator(_listed), Field(max_length=MOST_MEMBERS)]


class MemberOptions(Settings):
    """The options that name a row's members."""

    sequence: Columns = []
    smiles: Columns = []
    group: Columns = []
    new: Columns = []
    mutants: str | None = None
    wild_type: str | None = None
    first_position: int | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.first_position is not None and not self.is_scan:
            raise ValueError("first_position goes with mutants or wild_type")
        return self

    @classmethod
    def parted(cls, settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """These options among the `settings`, and the rest."""
        own = {key: value for key, value in settings.items() if key in cls.model_fields}
        return own, {key: value for key, value in settings.items() if key not in own}

    @property
    def start(self) -> int:
        """The number of a scan's first residue."""
        return 1 if self.first_position is None else self.first_position

    @property
    def is_scan(self) -> bool:
        return bool(self.mutants or self.wild_type)

    @property
    def are_several(self) -> bool:
        """Whether a row is anything but one sequence."""
        return bool(self.sequence[1:] or self.smiles or self.group or self.new or self.is_scan)


class Roles(BaseModel):
    id: str | None = Field(
        default=None,
        description="The column of ids. Ids were made from the rows if it is null, as the table "
        "had no such column, or 'none', as the user asked for that.",
    )
    members: list[Member] = []
    molecule: Molecule | None = Field(default=None, description="If the user stated it.")
    options: MemberOptions | None = Field(
        default=None, description="What named the members, if a row is not one sequence."
    )
    looked_up: bool = Field(default=False, description="Whether the members' cells are ids.")
    target: list[str] = Field(default=[], description="One column, or one for each class.")
    kind: str = "none"
    mask: str | None = Field(default=None, description="The column that marks counted residues.")
    clusters: str | None = Field(default=None, description="The column of given cluster ids.")
    kept: list[str] = Field(default=[], description="The other columns that come along.")

    @property
    def id_column(self) -> str | None:
        return None if self.id == NONE else self.id

    @property
    def several_members(self) -> bool:
        """Whether a row is anything but one sequence."""
        return self.options is not None

    @property
    def sequence(self) -> str | None:
        if self.several_members:
            return JOINED
        return self.members[0].column if self.members else None

    @property
    def kind_of_rows(self) -> Molecule:
        kinds = ", ".join(member.kind for member in self.members)
        return ROW_OF + kinds if self.several_members else kinds
