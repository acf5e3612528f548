"""A release: one state of the source data."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import pyarrow as pa

from grimm.base.cells import Rows
from grimm.schemas.manifest import Molecule, Origin

CREDITS = {
    "proteins": "Proteins and annotations: the UniProt Consortium, doi:10.1093/nar/gkae1010, "
    "CC BY 4.0 (https://creativecommons.org/licenses/by/4.0/).",
    "enzyme": "EC names and transfers: ENZYME, SIB Swiss Institute of Bioinformatics "
    "(Bairoch, Nucleic Acids Res 28:304, 2000), CC BY 4.0.",
    "ontology": "Terms: the Gene Ontology (Ashburner et al., Nat Genet 25:25, 2000), CC BY 4.0.",
    "coding": "Coding sequences: the submitters of the records named by the coding ids.",
}


@dataclass(frozen=True)
class Release:
    origin: Origin
    proteins: pa.Table
    """`accession` (sorted, unique), `sequence`, `source_line` and the source's other columns."""
    dropped: pa.Table
    enzyme: pa.Table | None = None
    coding: pa.Table | None = None
    columns: pa.Table | None = None
    """The user's other columns, row for row, with their names and values. None if there is none."""
    links: pa.Table | None = None
    """`a` and `b`: pairs of accessions that must stay together."""
    ontology: pa.Table | None = None
    molecule: Molecule = "protein"
    differences: pa.Table | None = None
    """Where rows of one id differed, if each recipe has yet to check that it allows that."""

    @property
    def place(self) -> str:
        """The file that `source_line` refers to."""
        return self.origin.sources[0].name

    @property
    def rows(self) -> Rows:
        return Rows(self.place, self.proteins, self.columns)


def default_license(credits: Collection[str]) -> str:
    return "cc-by-4.0" if CREDITS["proteins"] in credits else "unknown"


def stated_terms(origin: Origin) -> tuple[str | None, str | None]:
    """The licence and the credit that a user gave, which pass to the release that continues."""
    license = None if origin.license == default_license(origin.credits) else origin.license
    return license, " ".join(c for c in origin.credits if c not in CREDITS.values()) or None


def name_after(file: str) -> str:
    """The name of a release that the user has not named."""
    return re.sub(r"\W+", "_", file.partition(".")[0]) or "input"
