"""A release: one state of the source data."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.cells import Rows
from grimm.base.errors import GrimmError
from grimm.schemas.manifest import Molecule, Origin, Source
from grimm.schemas.selection import Selection
from grimm.sources.annotations import add_clusters, add_labels, add_uniref
from grimm.sources.coding import read_coding
from grimm.sources.enzyme import read_enzyme
from grimm.sources.inputs import Readable, as_input
from grimm.sources.links import read_links
from grimm.sources.ontology import read_ontology
from grimm.sources.proteins import read_records

_UNIPROT_ACCESSION = (
    r"^([OPQ][0-9][A-Z0-9]{3}[0-9]|[A-NR-Z][0-9]([A-Z][A-Z0-9]{2}[0-9]){1,2})(-\d+)?$"
)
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


def name_after(file: str) -> str:
    """The name of a release that the user has not named."""
    return re.sub(r"\W+", "_", file.partition(".")[0]) or "input"


def read_release(
    name: str,
    files: Mapping[str, Readable],
    *,
    id: str | None = None,
    sequence: str | None = None,
    molecule: str | None = None,
    selection: Selection | None = None,
    labelled: bool = False,
    license: str | None = None,
    credit: str | None = None,
    notes: Sequence[str] = (),
) -> Release:
    """Read `files`, by role.

    Beside `proteins`, the roles are labels, clusters, uniref, links, enzyme, ontology and coding.
    `read_records` explains the options from `id` to `labelled`.
    """
    inputs = {role: as_input(file) for role, file in files.items()}
    records = read_records(
        inputs["proteins"],
        id=id,
        sequence=sequence,
        molecule=molecule,
        selection=selection,
        labelled=labelled and "labels" not in files,
    )
    rows = records.rows
    if "labels" in inputs:
        rows = add_labels(rows, inputs["labels"], id, selection.target_columns if selection else ())
    if "uniref" in inputs:
        rows = add_uniref(rows, inputs["uniref"])
    if "clusters" in inputs:
        rows = add_clusters(rows, inputs["clusters"], id)
    proteins = rows.table
    enzyme = read_enzyme(inputs["enzyme"]) if "enzyme" in inputs else None
    ontology = read_ontology(inputs["ontology"]) if "ontology" in inputs else None
    links = read_links(inputs["links"], proteins) if "links" in inputs else None
    coding = None
    if "coding" in inputs:
        if "coding_ids" not in proteins.column_names:
            raise GrimmError(f"{rows.path}: no 'Coding IDs' column to join {inputs['coding']} by")
        coding = read_coding(inputs["coding"], proteins)

    from_uniprot = pc.all(pc.match_substring_regex(proteins["accession"], _UNIPROT_ACCESSION))
    credited = set(files)
    if not from_uniprot.as_py():
        credited.remove("proteins")
    if ontology is not None and not pc.any(pc.starts_with(ontology["term"], "GO:")).as_py():
        credited.remove("ontology")
    origin = Origin(
        name=name,
        sources=[
            Source(role=role, name=source.name, release=name, sha256=source.sha256)
            for role, source in sorted(inputs.items(), key=lambda item: item[0] != "proteins")
        ],
        license=(license or ("cc-by-4.0" if "proteins" in credited else "unknown")).lower(),
        credits=[text for role, text in CREDITS.items() if role in credited]
        + ([credit] if credit else []),
        notes=list(notes),
    )
    return Release(
        origin,
        proteins,
        records.dropped,
        enzyme,
        coding,
        rows.columns,
        links=links,
        ontology=ontology,
        molecule=records.molecule,
        differences=records.differences,
    )
