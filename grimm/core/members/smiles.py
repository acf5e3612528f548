"""Small molecules, written as SMILES and compared by their Morgan fingerprints."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from grimm.base.arrays import TEXT, codes
from grimm.base.cells import is_blank
from grimm.base.errors import GrimmError
from grimm.core.members.kind import MemberKind, Related
from grimm.core.table import Table
from grimm.schemas.recipe import Recipe

RADIUS, BITS = 2, 2048
# Unrelated molecules reach about this by chance, and no threshold may be lower.
RELATED_ABOVE = 0.2
_PAIRS_AT_ONCE = 4_000_000


class SmallMolecules(MemberKind):
    name, nouns = "smiles", "small molecules"
    when_missing = "no SMILES that RDKit can read"
    related_if = f"their Morgan fingerprints (radius {RADIUS}, {BITS:,} bits) are alike"

    def cleaned(self, table: Table, column: str) -> Table:
        number, written = codes(table.text(column))
        chem = _rdkit().Chem
        # RDKit takes what follows a space for the molecule's name.
        molecules = (
            None if blank or " " in text.split(" |")[0] else chem.MolFromSmiles(text)
            for text, blank in zip(written.to_pylist(), is_blank(written), strict=True)
        )
        canonical = [chem.MolToSmiles(each) if each else "" for each in molecules]
        return table.with_cells(column, pa.array(canonical, TEXT).take(number))

    def threshold(self, recipe: Recipe) -> float:
        return recipe.tanimoto

    def linked_when(self, recipe: Recipe) -> str:
        return f"small molecules are linked above Tanimoto {recipe.tanimoto:g}"

    def related(self, queries: pa.Array, targets: pa.Array) -> Iterator[Related]:
        known = _fingerprints(targets)
        asked = known if queries is targets else _fingerprints(queries)
        sizes, step = known.sum(axis=1), _PAIRS_AT_ONCE // max(len(known), 1) + 1
        for start in range(0, len(asked), step):
            block = asked[start : start + step]
            shared = (block @ known.T).astype(np.float64)  # whole numbers, so exact
            tanimoto = shared / np.maximum(block.sum(axis=1)[:, None] + sizes - shared, 1)
            query, target = np.nonzero(tanimoto > RELATED_ABOVE)
            yield Related(query + start, target, tanimoto[query, target])


def _fingerprints(smiles: pa.Array) -> np.ndarray:
    chem = _rdkit().Chem
    morgan = chem.rdFingerprintGenerator.GetMorganGenerator(radius=RADIUS, fpSize=BITS)
    bits = np.zeros((len(smiles), BITS), np.float32)
    for row, text in enumerate(smiles.to_pylist()):
        if (molecule := chem.MolFromSmiles(text)) is None:
            raise GrimmError(f"this RDKit cannot read the stored SMILES {text[:80]!r}")
        bits[row] = morgan.GetFingerprintAsNumPy(molecule)
    return bits


def _rdkit() -> Any:
    try:
        import rdkit.Chem.rdFingerprintGenerator
        import rdkit.rdBase
    except ImportError:
        raise GrimmError("SMILES need RDKit: pip install 'grimm-bench[smiles]'") from None
    rdkit.rdBase.DisableLog("rdApp.*")  # the rows that it cannot read are listed as dropped
    return rdkit
