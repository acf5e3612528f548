"""A release: one state of the source data."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.errors import GrimmError
from grimm.core.members import stated_molecule
from grimm.core.records import parsed
from grimm.core.table import Table
from grimm.schemas.manifest import Origin, Source
from grimm.schemas.recipe import Selection
from grimm.schemas.roles import MemberOptions, Molecule, Roles
from grimm.sources.accessions import are_from_uniprot
from grimm.sources.annotations import add_clusters, add_labels, add_mask, add_uniref, read_links
from grimm.sources.coding import read_coding
from grimm.sources.enzyme import read_enzyme
from grimm.sources.inputs import Readable, as_input
from grimm.sources.members import read_members
from grimm.sources.ontology import read_ontology
from grimm.sources.records import proteins_of, records_of
from grimm.sources.roles import read_sequences, require_labels

LOOKUP = "lookup"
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
    table: Table
    """One record for each id, sorted."""
    dropped: pa.Table
    enzyme: pa.Table | None = None
    coding: pa.Table | None = None
    links: pa.Table | None = None
    """`a` and `b`: pairs of accessions that must stay together."""
    ontology: pa.Table | None = None
    differences: pa.Table | None = None
    """Where rows of one id differed, if each recipe has yet to check that it allows that."""
    without: Collection[str] = ()
    """Of labels, clusters, links and a mask, those that the user says the release does not have."""
    in_project: bool = False
    """A project splits each release by each recipe, even one that has no row to test yet."""

    @property
    def place(self) -> str:
        return self.table.place

    @property
    def molecule(self) -> Molecule:
        return self.table.roles.kind_of_rows

    @property
    def proteins(self) -> pa.Table:
        """Each record's `accession` and `sequence`."""
        return proteins_of(self.table)

    def proteins_with(self, *keys: str) -> pa.Table:
        """`proteins` with those of these usual columns that the table has."""
        proteins = self.proteins
        for key in keys:
            if column := self.table.usual(key):
                proteins = proteins.append_column(key, self.table.text(column))
        return proteins


def read_release(
    name: str,
    files: Mapping[str, Readable],
    *,
    id: str | None = None,
    sequence: str | Sequence[str] | None = None,
    molecule: str | None = None,
    selection: Selection | None = None,
    earlier: Roles | None = None,
    labelled: bool = False,
    license: str | None = None,
    credit: str | None = None,
    notes: Sequence[str] = (),
    **members: Any,
) -> Release:
    """Read `files`, by role. `earlier` are the roles of the version that it is to continue.

    Beside `proteins`, the roles are labels, clusters, uniref, links, enzyme, ontology, coding,
    mask, `lookup 1` and so on. `members` are the other keys of `MemberOptions`.
    With `labelled`, a table without a usual column of labels is refused before its rows are judged.
    """
    inputs = {role: as_input(file) for role, file in files.items()}
    stated = stated_molecule(molecule or (earlier.molecule if earlier else None))
    taken = [*selection.target_columns, selection.clusters] if selection else []
    options = parsed(MemberOptions, {"sequence": sequence, **members})
    if earlier and earlier.options:
        given = options.model_dump(exclude_defaults=True)
        options, id = earlier.options.model_copy(update=given), id or earlier.id
    lookups = [file for role, file in inputs.items() if role.startswith(LOOKUP)]
    refuse_without_lookups(earlier, bool(lookups))
    if options.are_several or lookups:
        table = read_members(inputs["proteins"], lookups, options, id, stated)
    else:
        sequence = options.sequence[0] if options.sequence else None
        table = read_sequences(inputs["proteins"], id, sequence, earlier=earlier, taken=taken)
    inputs["proteins"].close()
    if labelled and not inputs.keys() & {"labels", "ontology"}:
        require_labels(table)
    table, dropped, differences = records_of(table.with_roles(molecule=stated), selection)
    if "labels" in inputs:
        named = selection.target_columns if selection else ()
        table = add_labels(table, inputs["labels"], table.roles.id_column, named)
    if "mask" in inputs:
        table = add_mask(table, inputs["mask"], table.roles.id_column)
    if "uniref" in inputs:
        table = add_uniref(table, inputs["uniref"])
    if "clusters" in inputs:
        table = add_clusters(table, inputs["clusters"], table.roles.id_column)

    accessions = proteins_of(table)["accession"]
    ontology = read_ontology(inputs["ontology"]) if "ontology" in inputs else None
    credited = set(files)
    if not are_from_uniprot(accessions).all():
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
    release = Release(
        origin,
        table,
        dropped,
        enzyme=read_enzyme(inputs["enzyme"]) if "enzyme" in inputs else None,
        links=read_links(inputs["links"], accessions) if "links" in inputs else None,
        ontology=ontology,
        differences=differences,
    )
    if "coding" not in inputs:
        return release
    if not table.usual("coding_ids"):
        raise GrimmError(f"{table.place}: no 'Coding IDs' column to join {inputs['coding']} by")
    return replace(
        release, coding=read_coding(inputs["coding"], release.proteins_with("coding_ids"))
    )


def refuse_without_lookups(earlier: Roles | None, has_lookups: bool) -> None:
    if earlier and earlier.looked_up and not has_lookups:
        raise GrimmError("the version before had its members from --lookup; give that again")


def lookup_roles(given: Any) -> dict[str, Any]:
    """No, one or several lookup files, under the roles that `read_release` knows them by."""
    files = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return {f"{LOOKUP} {number}": file for number, file in enumerate(files, 1)}


def default_license(credits: Collection[str]) -> str:
    return "cc-by-4.0" if CREDITS["proteins"] in credits else "unknown"


def stated_terms(origin: Origin) -> tuple[str | None, str | None]:
    """The licence and the credit that a user gave, which pass to the release that continues."""
    license = None if origin.license == default_license(origin.credits) else origin.license
    return license, " ".join(c for c in origin.credits if c not in CREDITS.values()) or None


def name_after(file: str) -> str:
    """The name of a release that the user has not named."""
    return re.sub(r"\W+", "_", file.partition(".")[0]) or "input"
