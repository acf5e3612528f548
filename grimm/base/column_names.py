"""The names under which users' tables hold what GRIMM needs."""

import re
from collections.abc import Iterable

# The first spelling is the one that messages use; earlier ones win where a table has several.
SPELLINGS = {
    "accession": (
        *("Entry", "Accession", "UniProt", "UniProt ID", "UniProt accession", "UniProtKB-AC"),
        *("Accession number", "Protein ID", "Sequence ID", "Seq ID", "ID", "Identifier"),
        *("Member", "From", "Entry ID", "AC", "ACC", "sid", "Query", "Query ID", "qseqid"),
        *("Sequence name", "Protein accession", "Protein", "Gene ID", "Name"),
    ),
    "sequence": (
        *("Sequence", "Protein sequence", "Amino acid sequence", "AA sequence", "Seq", "AA seq"),
        *("Sequences", "Peptide sequence", "Nucleotide sequence", "DNA sequence", "RNA sequence"),
        "FASTA",
    ),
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
# Ends the name of the column that keeps the case or gaps of a column of sequences.
AS_GIVEN = " (as given)"
CLUSTER_COLUMNS = ("uniref50", "cluster")


def folded(name: str) -> str:
    """A column name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


_KNOWN = {folded(spelling): name for name, each in SPELLINGS.items() for spelling in each}


def column_name(written: str) -> str:
    """The key of SPELLINGS that this name spells, or else the name folded."""
    return _KNOWN.get(folded(written), folded(written))


def best_spelling(name: str, header: Iterable[str]) -> str | None:
    """Of the spellings of `name` that a header has, the first, folded."""
    present = set(map(folded, header))
    return next((each for each in map(folded, SPELLINGS[name]) if each in present), None)
