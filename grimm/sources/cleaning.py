"""Former names, until their callers have moved."""

from grimm.sources.accessions import bare_accessions, clean_accessions
from grimm.sources.sequences import clean_sequences

__all__ = ["bare_accessions", "clean_accessions", "clean_sequences"]
