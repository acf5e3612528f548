"""The stage that gives each assessed version its nearest train proteins, baselines and report."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cache, cached_property
from importlib.metadata import version as installed_version
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from grimm.base.errors import CheckFailed, GrimmError
from grimm.base.files import lock, sha256, write_json
from grimm.base.progress import log, progress, without_repeats
from grimm.core.version import Version
from grimm.evaluation.baselines import scored_baselines
from grimm.evaluation.nearest import above_limit, engine_of, nearest_among, search_for
from grimm.evaluation.truth import read_externals
from grimm.project.assessments import baseline_files, stored_nearest
from grimm.project.catalog.diff import changes_since
from grimm.project.index import indexed
from grimm.project.layout import PIPELINE, Project, Slot, external_files
from grimm.project.scores import evaluation_bytes, read_evaluations, rounded, summarise_scores
from grimm.project.siblings import sibling_slots, siblings_in
from grimm.project.stored import (
    is_current,
    is_whole,
    keep_only,
    recorded_files,
    remove_built,
    write_output,
)
from grimm.project.version_files import SEQUENCES, VERSION_RECORD, read_version_files
from grimm.project.versions import all_slots, load_version, version_record
from grimm.protocols.partitions import TRAIN, held_out
from grimm.reporting.contents import gather
from grimm.reporting.page import report_page
from grimm.schemas.engine import Engine
from grimm.schemas.stored import StoredVersion, fingerprint
from grimm.similarity import RULE, Search


@without_repeats()
def assess(project: Project) -> None:
    assessed: dict[Slot, str] = {}
    for name in project.params.releases:
        release = _Assessor(project, name)
        release.build_nearest()
        with progress(f"Assessing {name}", 2 * len(release.records), "steps") as bar:
            # A report shows the baselines of the other recipes too, so all those come first.
            for step in (release.build_baselines, release.build_report):
                # NumPy, Arrow and DuckDB leave the interpreter free for about half of a step.
                with ThreadPoolExecutor(2) as pool:
                    for _ in pool.map(step, release.records):
                        bar.update()
        assessed |= {slot: stored.record.digest for slot, stored in release.records.items()}
    _remove_others(project, list(assessed))
    _write_metrics(project, assessed)


class _Assessor:
    """Loads a release's versions and its index only if an output that is not current needs them."""

    def __init__(self, project: Project, name: str) -> None:
        self.project, self.name = project, name
        slots = [Slot(recipe, name) for recipe in project.params.assessed]
        self.records = {slot: version_record(project, slot) for slot in slots}
        self._version = cache(self._load)

    def _load(self, slot: Slot) -> Version:
        return read_version_files(self.project, slot, self.records[slot])

    @cached_property
    def _indexed(self) -> Search:
        return indexed(Search(), self.project, self.name)

    def _search(self, slot: Slot) -> Search:
        return search_for(self._version(slot), self._indexed)

    def build_nearest(self) -> None:
        together: dict[tuple[str, str], list[Slot]] = {}
        for slot, stored in self.records.items():
            if not is_current(self.project.nearest_record_file(slot), _nearest_inputs(stored)):
                key = stored.files[SEQUENCES], engine_of(self._version(slot))
                together.setdefault(key, []).append(slot)
        for slots in together.values():
            self._find_nearest(slots)

    def _find_nearest(self, slots: list[Slot]) -> None:
        """The versions have the same proteins, so their folds are searched as those of one."""
        recipes = ", ".join(slot.recipe for slot in slots)
        log.info("%s: finding the nearest train sequences for %s", self.name, recipes)
        partitions = [self._version(slot).partitions for slot in slots]
        first, stacked = self._version(slots[0]), np.vstack(partitions)
        table, engine = nearest_among(
            first.proteins,
            held_out(stacked),
            stacked == TRAIN,
            self._search(slots[0]),
            molecule=first.record.molecule,
        )
        earlier_folds = 0
        for slot, folds in zip(slots, partitions, strict=True):
            stored = self.records[slot]
            fold = pc.subtract(table["fold"], pa.scalar(earlier_folds, pa.int32()))
            own = table.set_column(0, "fold", fold)
            own = own.filter((pc.field("fold") >= 1) & (pc.field("fold") <= len(folds)))
            _check_bound(slot, stored, own)
            content = pa.BufferOutputStream()
            pq.write_table(own.combine_chunks(), content, compression="zstd")
            write_output(
                self.project.nearest_record_file(slot),
                _nearest_inputs(stored),
                {self.project.nearest_file(slot): content.getvalue().to_pybytes()},
                digest=stored.record.digest,
                engine=asdict(engine),
            )
            earlier_folds += len(folds)

    def _nearest(self, slot: Slot) -> tuple[pa.Table, Engine]:
        stored = stored_nearest(self.project, slot, self.records[slot].record.digest)
        if stored is None:
            raise GrimmError(f"{self.project.nearest_file(slot)}: changed during the build")
        return stored

    def build_baselines(self, slot: Slot) -> None:
        project, record = self.project, self.project.baselines_record_file(slot)
        inputs = _inputs(
            project.version_folder(slot) / VERSION_RECORD,
            project.nearest_record_file(slot),
            *map(project.external_file, project.params.external),
        )
        if is_current(record, inputs):
            return
        version = self._version(slot)
        externals = read_externals(external_files(project), version)
        nearest, _ = self._nearest(slot)
        scored = scored_baselines(version, nearest, externals, self._search(slot))
        files = {}
        for name, (tsv, evaluation) in scored.items():
            prefix = "" if name == "homology" else f"{name}."
            files[project.baseline_file(slot, f"{prefix}tsv")] = tsv
            files[project.baseline_file(slot, f"{prefix}json")] = evaluation_bytes(evaluation)
        write_output(record, inputs, files, digest=version.digest)

    def build_report(self, slot: Slot) -> None:
        """With the baselines alone, so that storing a result does not put the stage out of date."""
        project, record = self.project, self.project.report_record_file(slot)
        previous = project.previous(slot)
        compared = [slot, *([previous] if previous else [])]
        siblings = sibling_slots(project, slot.release)
        inputs = _inputs(
            *(project.version_folder(each) / VERSION_RECORD for each in compared + siblings.shown),
            *map(project.baselines_record_file, compared + siblings.assessed),
        )
        if is_current(record, inputs):
            return
        version = self._version(slot)
        contents = gather(
            version,
            *self._nearest(slot),
            evaluations=read_evaluations(baseline_files(project, slot, version.digest)),
            changes=changes_since(load_version(project, previous), version) if previous else None,
            siblings=siblings_in(project, self.name),
            externals=read_externals(external_files(project), version),
            search=self._search(slot),
        )
        write_output(record, inputs, {project.report_file(slot): report_page(contents).encode()})


def _nearest_inputs(stored: StoredVersion) -> str:
    return fingerprint(PIPELINE, stored.record.digest, stored.inputs.recipe)


def _inputs(*records: Path) -> str:
    """The fingerprint of this GRIMM and of other outputs, whose records list their checksums."""
    checksums = [sha256(path) for path in records if path.is_file()]
    return fingerprint(PIPELINE, installed_version("grimm-bench"), checksums)


def _check_bound(slot: Slot, stored: StoredVersion, nearest: pa.Table) -> None:
    limit = stored.record.nearest_limit
    above = above_limit(nearest, limit)
    if not len(above):
        return
    (worst,) = above[:1].to_pylist()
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


def _remove_others(project: Project, assessed: list[Slot]) -> None:
    """A published version that params.yaml has lost keeps what is still whole."""
    published = [slot for slot in all_slots(project) if slot not in project.slots()]
    for folder, record_file in (
        (project.nearest_folder, project.nearest_record_file),
        (project.baselines_folder, project.baselines_record_file),
        (project.reports_folder, project.report_record_file),
    ):
        records = [*map(record_file, assessed), *filter(is_whole, map(record_file, published))]
        keep_only(folder, [file for record in records for file in recorded_files(record)])
    # Users keep the test sets themselves beside the notes, so other files get no warning there.
    listed = set(map(project.external_file, project.params.external))
    remove_built(project.data, set(project.external_folder.glob("*.json")) - listed)


def _write_metrics(project: Project, digests: dict[Slot, str]) -> None:
    metrics = {}
    for slot, digest in digests.items():
        evaluations = read_evaluations(baseline_files(project, slot, digest))
        metrics[slot.name] = {e.model: {e.metric: e.value()} for e in evaluations}
    write_json(project.baseline_metrics_file, rounded(metrics))
    with lock(project.scores_folder):
        summarise_scores(project)
