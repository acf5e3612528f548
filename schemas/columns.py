"""The names under which users' tables hold what GRIMM needs."""

import re

# The first spelling is the one that messages use; earlier ones win where a table has several.
SPELLINGS = {
    "accession": (
        *("Entry", "Accession", "UniProt", "UniProt ID", "UniProt accession", "UniProtKB-AC"),
        *("Accession number", "Protein ID", "Sequence ID", "Seq ID", "ID", "Identifier"),
        *("Member", "From"),
    ),
    "sequence": ("Sequence", "Protein sequence", "Amino acid sequence", "AA sequence", "Seq"),
    "ec": ("EC number", "EC numbers", "EC", "ECs", "EC no"),
    "labels": ("Labels", "Label"),
    "uniref50": ("UniRef50", "UniRef50 ID"),
    "uniref90": ("UniRef90", "UniRef90 ID"),
    "uniref100": ("UniRef100", "UniRef100 ID"),
    "cluster": ("Cluster", "Cluster ID", "Clusters", "Representative"),
    "go": ("GO", "Gene Ontology IDs"),
    "pfam": ("Pfam", "Cross-reference (Pfam)"),
    "organism": ("Organism",),
    "organism_id": ("Organism (ID)",),
    "lineage": ("Taxonomic lineage", "Lineage", "Taxonomic lineage (all)"),
    "lineage_ids": ("Taxonomic lineage (Ids)",),
    "fragment": ("Fragment",),
    "created": ("Date of creation", "Created"),
    "secondary_accessions": ("Secondary accessions",),
    "coding_ids": ("Coding IDs", "EMBL-CDS"),
    "ec_experimental": ("EC experimental",),
}
CLUSTER_COLUMNS = ("uniref50", "cluster")


def folded(name: str) -> str:
    """A column name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


_KNOWN = {folded(spelling): name for name, each in SPELLINGS.items() for spelling in each}


def column_name(written: str) -> str:
    return _KNOWN.get(folded(written), folded(written))


def title(name: str) -> str:
    return SPELLINGS.get(name, (name,))[0]


def column_names(header: list[str]) -> list[str]:
    """GRIMM's name for each header cell. A lesser spelling beside a better one keeps its own."""
    names = [folded(cell) for cell in header]
    present = set(names)
    best = {name: spelling for spelling, name in reversed(_KNOWN.items()) if spelling in present}
    renamed = {spelling: name for name, spelling in best.items()}
    return [renamed.get(name, name) for name in names]


def find_column(written: str, names: list[str]) -> str | None:
    return next((name for name in (folded(written), column_name(written)) if name in names), None)
