"""Read a release from its files."""

from collections.abc import Mapping, Sequence

import pyarrow.compute as pc

from grimm.base.errors import GrimmError
from grimm.schemas.manifest import Origin, Source
from grimm.schemas.selection import Selection
from grimm.sources.annotations import add_clusters, add_labels, add_uniref
from grimm.sources.coding import read_coding
from grimm.sources.enzyme import read_enzyme
from grimm.sources.inputs import Readable, as_input
from grimm.sources.links import read_links
from grimm.sources.ontology import read_ontology
from grimm.sources.proteins import read_records
from grimm.sources.release import CREDITS, Release, default_license

_UNIPROT_ACCESSION = (
    r"^([OPQ][0-9][A-Z0-9]{3}[0-9]|[A-NR-Z][0-9]([A-Z][A-Z0-9]{2}[0-9]){1,2})(-\d+)?$"
)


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
    credits = [text for role, text in CREDITS.items() if role in credited]
    origin = Origin(
        name=name,
        sources=[
            Source(role=role, name=source.name, release=name, sha256=source.sha256)
            for role, source in sorted(inputs.items(), key=lambda item: item[0] != "proteins")
        ],
        license=(license or default_license(credits)).lower(),
        credits=[*credits, credit] if credit else credits,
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
