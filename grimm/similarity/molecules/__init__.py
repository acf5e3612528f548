"""The kinds of sequence. Each module holds an alphabet, its scores, its seeds and its rule."""

from grimm.base.errors import GrimmError
from grimm.similarity.molecules.molecule import Molecule
from grimm.similarity.molecules.nucleotide import Nucleotide, NucleotideByRule1, NucleotideByRule2
from grimm.similarity.molecules.protein import Protein, ProteinByRule1, ProteinByRule2

__all__ = ["RULE", "Molecule", "molecule_named"]

RULE = Molecule.rule
_KINDS = (
    *(Protein(), ProteinByRule2(), ProteinByRule1()),
    *(Nucleotide(), NucleotideByRule2(), NucleotideByRule1()),
)


def molecule_named(name: str, rule: int = RULE) -> Molecule:
    for molecule in _KINDS:
        if (molecule.name, molecule.rule) == (name, rule):
            return molecule
    raise GrimmError(f"this version of GRIMM cannot compare {name} sequences by rule {rule}")
