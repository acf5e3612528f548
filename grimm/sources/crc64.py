"""UniProt's sequence checksum, for many sequences at once."""

import numpy as np
import pyarrow.compute as pc

from grimm.base.arrays import Column, Ints, concatenated, numpy


def crc64(sequences: Column) -> Ints:
    """The reflected CRC with polynomial x^64 + x^4 + x^3 + x + 1, start 0 and no final XOR."""
    lengths = numpy(pc.binary_length(sequences)).astype(np.int64)
    text = np.concatenate([np.frombuffer(concatenated(sequences), np.uint8), np.zeros(8, np.uint8)])
    word_at = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))
    # Longest first, so that the unfinished sequences are always a prefix.
    order = np.argsort(-lengths, kind="stable")
    words, odd_bytes = np.divmod(lengths[order], 8)
    starts = (np.cumsum(lengths) - lengths)[order]
    # Leading zeros leave this CRC unchanged, so the odd bytes are padded to a word in front.
    padding = (8 * (8 - odd_bytes)).astype(np.uint64)
    crc = _advanced(np.where(odd_bytes > 0, word_at[starts] << padding, np.uint64(0)))
    starts += odd_bytes
    unfinished = np.searchsorted(-words, -np.arange(words.max(initial=0)))
    for word, count in enumerate(unfinished):
        crc[:count] = _advanced(crc[:count] ^ word_at[starts[:count] + 8 * word])
    return crc[np.argsort(order)]


def _advanced(crc: Ints) -> Ints:
    """Multiply by x^64, which is x^4 + x^3 + x + 1, with the overflow folded in."""
    crc = crc ^ (crc << 63) ^ (crc << 61) ^ (crc << 60)
    return crc ^ (crc >> 1) ^ (crc >> 3) ^ (crc >> 4)
