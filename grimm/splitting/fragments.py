"""Clusters of fragments. A fragment often has no link, so it passes for a small cluster."""

import numpy as np

from grimm.base.arrays import Column, Ints, Mask, codes, exploded, flags

# A label has a typical length if this share of its records is within this share of its median.
TYPICAL_SHARE, TYPICAL_RANGE = 2 / 3, 0.25


def in_fragment_cluster(labels: Column, lengths: Ints, cluster: Ints, *, enzymes: bool) -> Mask:
    """The records whose cluster has only members under half the typical length of their labels.

    An EC number always has a typical length. Two classes never do: length may be what parts them.
    """
    record, names = exploded(labels)
    label, names = codes(names)
    if not enzymes and len(names) <= 2:
        return np.zeros(len(lengths), bool)
    length, counts = lengths[record].astype(np.int64), np.bincount(label)
    width = int(lengths.max(initial=0)) + 1
    ordered, start = np.sort(label * width + length) % width, np.cumsum(counts) - counts
    median = ((ordered[start + (counts - 1) // 2] + ordered[start + counts // 2]) / 2)[label]
    usual = np.bincount(label, np.abs(length - median) <= TYPICAL_RANGE * median)
    is_short = (enzymes | (usual / counts >= TYPICAL_SHARE))[label] & (length < median / 2)
    fragment = flags(record, len(lengths)) & ~flags(record[~is_short], len(lengths))
    return ~np.isin(cluster, cluster[~fragment])
