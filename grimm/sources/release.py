"""A release: one state of the source data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.errors import GrimmError
from grimm.base.files import sha256
from grimm.schemas.manifest import Origin, Source
from grimm.sources.annotations import add_clusters, add_labels, add_uniref
from grimm.sources.coding import read_coding
from grimm.sources.enzyme import read_enzyme
from grimm.sources.proteins import read_proteins

_UNIPROT_ACCESSION = (
    r"^([OPQ][0-9][A-Z0-9]{3}[0-9]|[A-NR-Z][0-9]([A-Z][A-Z0-9]{2}[0-9]){1,2})(-\d+)?$"
)
_CREDITS = {
    "proteins": "Proteins and annotations: the UniProt Consortium, doi:10.1093/nar/gkae1010, "
    "CC BY 4.0 (https://creativecommons.org/licenses/by/4.0/).",
    "enzyme": "EC names and transfers: ENZYME, SIB Swiss Institute of Bioinformatics "
    "(Bairoch, Nucleic Acids Res 28:304, 2000), CC BY 4.0.",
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

    @property
    def place(self) -> str:
        """The file that `source_line` refers to."""
        return self.origin.sources[0].name


def read_release(
    name: str,
    files: dict[str, Path],
    *,
    labelled: bool = False,
    license: str | None = None,
    credit: str | None = None,
    notes: Sequence[str] = (),
) -> Release:
    """Read `files`, by role: proteins, and any of labels, clusters, uniref, enzyme and coding."""
    proteins, dropped = read_proteins(
        files["proteins"], labelled=labelled and "labels" not in files
    )
    for role, add in (("labels", add_labels), ("uniref", add_uniref), ("clusters", add_clusters)):
        if role in files:
            proteins = add(proteins, files[role])
    enzyme = read_enzyme(files["enzyme"]) if "enzyme" in files else None
    coding = None
    if "coding" in files:
        if "coding_ids" not in proteins.column_names:
            raise GrimmError(
                f"{files['proteins']}: no 'Coding IDs' column to join {files['coding']} by"
            )
        coding = read_coding(files["coding"], proteins)

    from_uniprot = pc.all(pc.match_substring_regex(proteins["accession"], _UNIPROT_ACCESSION))
    credited = files.keys() - (() if from_uniprot.as_py() else ("proteins",))
    origin = Origin(
        name=name,
        sources=[
            Source(role=role, name=path.name, release=name, sha256=sha256(path))
            for role, path in sorted(files.items(), key=lambda item: item[0] != "proteins")
        ],
        license=(license or ("cc-by-4.0" if "proteins" in credited else "unknown")).lower(),
        credits=[text for role, text in _CREDITS.items() if role in credited]
        + ([credit] if credit else []),
        notes=list(notes),
    )
    return Release(origin, proteins, dropped, enzyme, coding)
