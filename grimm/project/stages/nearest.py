"""Each assessed version's nearest train proteins, in one search per release."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.errors import CheckFailed
from grimm.base.progress import log
from grimm.evaluation.nearest import engine_of, nearest_among
from grimm.project.assessments import nearest_record_file, write_nearest
from grimm.project.layout import PIPELINE, Slot
from grimm.project.stages.assessed import AssessedRelease
from grimm.project.stored import is_current
from grimm.project.version_files import SEQUENCES
from grimm.protocols.partitions import TRAIN, held_out
from grimm.schemas.stored import StoredVersion, fingerprint
from grimm.similarity import INDEX_METHOD, RULE


def build_nearest(release: AssessedRelease) -> None:
    together: dict[tuple[str, str], list[Slot]] = {}
    for slot, stored in release.records.items():
        if not is_current(nearest_record_file(release.project, slot), _inputs(stored)):
            key = stored.files[SEQUENCES], engine_of(release.version(slot))
            together.setdefault(key, []).append(slot)
    for slots in together.values():
        _search(release, slots)


def _inputs(stored: StoredVersion) -> str:
    return fingerprint(INDEX_METHOD, stored.record.digest, stored.inputs.recipe)


def _search(release: AssessedRelease, slots: list[Slot]) -> None:
    """The versions have the same proteins, so their folds are searched as those of one."""
    log.info("%s: finding the nearest train sequences", release.name)
    partitions = [release.version(slot).partitions for slot in slots]
    first, stacked = release.version(slots[0]), np.vstack(partitions)
    table, engine = nearest_among(
        first.proteins,
        held_out(stacked),
        stacked == TRAIN,
        release.search(slots[0]),
        molecule=first.record.molecule,
    )
    earlier_folds = 0
    for slot, folds in zip(slots, partitions, strict=True):
        stored = release.records[slot]
        fold = pc.subtract(table["fold"], pa.scalar(earlier_folds, pa.int32()))
        own = table.set_column(0, "fold", fold)
        own = own.filter((pc.field("fold") >= 1) & (pc.field("fold") <= len(folds)))
        _check_bound(slot, stored, own)
        write_nearest(release.project, slot, stored.record.digest, _inputs(stored), own, engine)
        earlier_folds += len(folds)


def _check_bound(slot: Slot, stored: StoredVersion, nearest: pa.Table) -> None:
    limit = stored.record.recipe.identity_limit
    above = nearest[:0] if limit is None else nearest.filter(pc.field("identity") > limit)
    if not len(above):
        return
    worst = above.sort_by([("identity", "descending")]).slice(0, 1).to_pylist()[0]
    finding = (
        f"{slot.name}: {len(above):,} held-out (fold, {stored.record.noun}) pairs are above its "
        f"bound of {limit:g}, such as {worst['accession']} at {worst['identity']:.2f} to "
        f"{worst['train_accession']} in fold {worst['fold']}"
    )
    engine = stored.record.engine
    if stored.pipeline == PIPELINE and engine and engine.rule == RULE:
        raise CheckFailed(f"{finding}. Give its recipe `engine: builtin`, which misses no pair")
    log.warning(
        "%s. An earlier GRIMM split it, under a narrower rule or with a weaker search, and it "
        "stays as it is. Unless it is published, `grimm upgrade --rebuild` splits it again.",
        finding,
    )
