"""`imported`: a split that was made elsewhere. It promises nothing."""

from grimm.base.errors import GrimmError
from grimm.protocols.partitions import Partitions
from grimm.protocols.protocol import Protocol, RecipeKeys, Rows


class Imported(Protocol):
    name = "imported"
    needs_labels = False
    has_open_set = False
    keeps_clusters = False
    is_imported = True
    how_made = "imported as"
    changes = "rows were filtered and clustered; the split is the source's"

    def partitions(self, settings: RecipeKeys) -> tuple[str, ...]:
        return settings.imported_partitions or ()

    def check(self, settings: RecipeKeys) -> None:
        if not settings.imported_partitions:
            raise ValueError("only `grimm import` makes a version with the protocol 'imported'")
        super().check(settings)

    def bound(self, identity: float | None, nouns: str) -> str:
        return "No bound on identity: this split was made elsewhere."

    def meaning(self, partition: str) -> str | None:
        return None if partition == "excluded" else "as in the imported files"

    def deal(self, rows: Rows, settings: RecipeKeys) -> Partitions:
        raise GrimmError("only `grimm import` makes a version with the protocol 'imported'")
