"""What makes no other sequence: the strand, and padding."""

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Column, Ints, numpy, ranks

_COMPLEMENT = str.maketrans("ACGTRYKMBDHV", "TGCAYRMKVHDB")


def comparable(sequences: Column, molecule: str) -> Column:
    """Text that is equal for identical sequences. Nucleotides may differ in strand, and U is T."""
    if molecule != "nucleotide":
        return sequences
    forward = pc.replace_substring(sequences, "U", "T").cast(TEXT)
    reverse = pa.array([text.translate(_COMPLEMENT)[::-1] for text in forward.to_pylist()], TEXT)
    return pc.min_element_wise(forward, reverse)


def unpadded_lengths(sequences: Column, molecule: str) -> Ints:
    """Without the runs of X, or of N among bases, at either end."""
    padding = "N" if molecule == "nucleotide" else "X"
    return numpy(pc.binary_length(pc.ascii_trim(sequences, padding)))


def sequence_ranks(sequences: Column, molecule: str) -> Ints:
    """Number the sequences in sorted order, identical ones alike."""
    return ranks(comparable(sequences, molecule))
