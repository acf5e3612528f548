"""The names under which users' tables hold what GRIMM needs."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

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
# Ends the name of a column such as "EC" where "EC number" is the one that GRIMM calls "ec".
_OTHER = "_other"
CLUSTER_COLUMNS = ("uniref50", "cluster")


def folded(name: str) -> str:
    """A column name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


_KNOWN = {folded(spelling): name for name, each in SPELLINGS.items() for spelling in each}


def column_name(written: str) -> str:
    return _KNOWN.get(folded(written), folded(written))


def title(name: str) -> str:
    return SPELLINGS.get(name, (name.removesuffix(_OTHER),))[0]


def column_names(header: Sequence[str], chosen: Mapping[str, str] | None = None) -> list[str]:
    """GRIMM's name for each header cell. `chosen` gives the user's column for one of them.

    A lesser spelling beside a better one keeps its own name. So do names that differ only in
    case or punctuation, such as CD4+ and CD4-.
    """
    cells = [cell.strip() for cell in header]
    count = Counter(map(folded, set(cells)))
    own = [cell if count[folded(cell)] > 1 or not folded(cell) else folded(cell) for cell in cells]
    known: dict[int, str] = {}
    for name, written in (chosen or {}).items():
        if (found := find_column(written, own)) is not None:
            known[own.index(found)] = name
    free = {place: folded(cell) for place, cell in enumerate(cells) if place not in known}
    present = set(free.values())
    best = {name: spelling for spelling, name in reversed(_KNOWN.items()) if spelling in present}
    renamed = {spelling: name for name, spelling in best.items() if name not in (chosen or {})}
    known |= {place: renamed[cell] for place, cell in free.items() if cell in renamed}
    return [
        known.get(place, name + _OTHER if name in SPELLINGS else name)
        for place, name in enumerate(own)
    ]


def find_column(written: str, names: Sequence[str]) -> str | None:
    """Which of GRIMM's `names` a user means."""
    guesses = (folded(written) + _OTHER, written.strip(), folded(written), column_name(written))
    return next((name for name in guesses if name and name in names), None)
