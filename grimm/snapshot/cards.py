"""A snapshot's Hugging Face data card."""

import json
import re
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from grimm.base.cells import VECTOR
from grimm.base.grid import Grid, counted, escaped
from grimm.core.counts import in_words
from grimm.core.members import member_kind
from grimm.core.targets import kind_of
from grimm.schemas.manifest import Manifest, VersionRecord
from grimm.snapshot.layout import (
    ANNOTATIONS,
    MANIFEST,
    SIDE_FILES,
    annotation_fields,
    file_titles,
    partition_file,
    row_fields,
)

# The Hub refuses a card with a licence id that it does not know.
# The ids of https://huggingface.co/docs/hub/repositories-licenses that data is published under.
_IDS = """
    afl-3.0 agpl-3.0 apache-2.0 artistic-2.0 bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear
    bsl-1.0 c-uda cc cc0-1.0 cc-by-2.0 cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0
    cc-by-nc-4.0 cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0 cc-by-nc-sa-3.0 cc-by-nc-sa-4.0
    cc-by-nd-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cdla-permissive-1.0 cdla-permissive-2.0 cdla-sharing-1.0
    ecl-2.0 epl-1.0 epl-2.0 etalab-2.0 eupl-1.1 gfdl gpl gpl-2.0 gpl-3.0 isc lgpl lgpl-2.1 lgpl-3.0
    mit mpl-2.0 ms-pl ncsa odbl odc-by openrail osl-3.0 pddl unlicense zlib unknown other
"""
_ACCEPTED = frozenset(_IDS.split())
# Common names, and SPDX ids that the Hub writes differently.
_OTHER_NAMES = {
    "cc0": "cc0-1.0",
    "odbl-1.0": "odbl",
    "odc-by-1.0": "odc-by",
    "pddl-1.0": "pddl",
}


def license_fields(text: str) -> dict[str, str]:
    """A card's `license`, and its `license_name` if the Hub has no id for it."""
    words = re.findall(r"[a-z0-9]+(?:\.\d+)*", text.lower())
    name = "-".join(word for word in words if word not in ("license", "licence"))
    id = _OTHER_NAMES.get(name, name.removesuffix("-only"))
    if id in _ACCEPTED:
        return {"license": id}
    return {"license": "other", "license_name": name[:80].strip("-.") or "other"}


METHOD = (
    "Method: Ashley Babjac and Adrienne Hoarfrost, GRIMM: Genetic stRatification for Inference in "
    "Molecular Modeling, arXiv:2602.16504."
)
_IN_SQL = "In this folder, `duckdb -init views.sql` gives each partition as a SQL view."
_MEANINGS = {
    "train": "for training",
    "validation": "for choosing models",
    "validation2": "for tuning open-set models: labels that train and test2 lack",
    "test1": "closed set: labels that train has",
    "test2": "open set: labels that train lacks",
    "test": "this fold's share of the clusters",
    "mixed": "for testing: the members under `New` are new, and train has the others",
    "excluded": "left out; the reasons are in reasons.tsv",
}


def filled_partitions(manifest: Manifest, fold: int) -> dict[str, str]:
    """`datasets` refuses an empty split."""
    sizes = manifest.counts.folds[fold - 1]
    return {
        partition: partition_file(fold, partition, manifest.format)
        for partition in manifest.partitions
        if sizes.get(partition)
    }


def description(manifest: Manifest) -> str:
    recipe, counts = manifest.recipe, manifest.counts
    rows = member_kind(manifest.molecule).nouns
    if manifest.coding:
        rows = "coding sequences"
    target = kind_of(manifest).described(counts.labels, manifest.target)
    clusters, folds = counted(counts.clusters, "clusters"), counted(recipe.folds, "folds")
    how = recipe.scheme.how_made
    sentences = [
        f"{counts.proteins:,} {rows} {target} in {clusters}, {how} {folds}.",
        manifest.bound,
    ]
    if (engine := manifest.engine) and recipe.scheme.keeps_clusters:
        sentences.append(
            f"The {engine.name} engine checked this by aligning every pair."
            if engine.exhaustive
            else f"This bound is heuristic: the {engine.name} engine does not align every pair, "
            "so it can miss a link."
        )
        sentences.append(manifest.relatedness or f"It used rule {engine.rule} of relatedness.")
    if manifest.homology:
        sentences.append(str(manifest.homology))
    return " ".join(sentences)


def _meaning(partition: str, manifest: Manifest) -> str:
    if own := manifest.recipe.scheme.meaning(partition):
        return own
    if partition == "test1" and not kind_of(manifest).has_labels:
        return "for testing"
    return _MEANINGS[partition]


def _evidence(manifest: Manifest) -> list[str]:
    if not (sentences := in_words(manifest)):
        return []
    legend = "Effective clusters: the number of equal clusters that would give as much evidence."
    if manifest.recipe.folds > 1:
        legend += " Other folds train or tune on a fold's test records, so tune within each fold."
    return ["\n".join(f"- {sentence}" for sentence in sentences), legend]


def _columns(manifest: Manifest) -> list[str]:
    """What a reader must know about the columns, beyond their names."""
    paragraphs = []
    if carried := [field.title for field in row_fields(manifest) if field.carried]:
        paragraphs.append(f"These columns come from the source: {escaped(', '.join(carried))}.")
    if manifest.format == "fasta":
        paragraphs.append(f"All columns but the sequence are in {ANNOTATIONS}.")
    if SIDE_FILES["terms"] in manifest.files:
        paragraphs.append(
            "The labels are terms of an ontology, and each implies its ancestors. "
            f"The ontology is in {SIDE_FILES['terms']} and {SIDE_FILES['parents']}."
        )
    return paragraphs


def _configs(manifest: Manifest, with_gaps: Collection[str]) -> list[dict[str, Any]]:
    # Without these, pandas reads the label "NA" as missing and the id "007" as a number.
    as_text: dict[str, Any] = {"sep": "\t", "na_filter": False}
    fields = row_fields(manifest)
    if manifest.format == "fasta":
        fields = annotation_fields(manifest)
        files = {"annotations": {"annotations": ANNOTATIONS}}
    else:
        folds = range(1, manifest.recipe.folds + 1)
        files = {f"split_{fold}": filled_partitions(manifest, fold) for fold in folds}
    # With nothing read as missing, a text file's column of numbers with gaps is text.
    text = () if manifest.format == "parquet" else with_gaps
    features = [
        {"name": title}
        | _feature(pa.string() if field.name in text else field.type, manifest.format)
        for field, title in zip(fields, file_titles(fields, manifest.format), strict=True)
    ]
    return [
        {
            "config_name": name,
            "default": number == 0,
            "data_files": [{"split": split, "path": path} for split, path in splits.items()],
            "features": features,
            **({} if manifest.format == "parquet" else as_text),
        }
        for number, (name, splits) in enumerate(files.items())
    ]


def _yaml(value: object) -> str:
    """JSON is YAML, and keeps a user's text from being read as anything else."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)


def _feature(kind: pa.DataType, format: str) -> dict[str, str]:
    if kind != VECTOR:
        return {"dtype": _dtype(kind)}
    return {"list": "float64"} if format == "parquet" else {"dtype": "string"}


def _dtype(kind: pa.DataType) -> str:
    return {"double": "float64", "large_string": "string"}.get(str(kind), str(kind))


def terms_of_use(record: VersionRecord) -> str:
    release, changes = record.release, record.recipe.scheme.changes
    terms = f"Licence of the data: {escaped(release.license)}. Changes to the source: {changes}."
    return "\n\n".join(["## Credits and licence", *map(escaped, release.credits), terms, METHOD])


def data_card(manifest: Manifest, with_gaps: Collection[str]) -> str:
    """`with_gaps` names the fields in which some row has no value."""
    release = manifest.release
    header = {
        "pretty_name": manifest.name,
        **license_fields(release.license),
        "tags": ["biology", member_kind(manifest.molecule).topic, "grimm"],
    }
    partitions = list(manifest.counts.folds[0])
    sizes = [
        [name, _meaning(name, manifest), *(f[name] for f in manifest.counts.folds)]
        for name in partitions
    ]
    folds = [f"split_{fold}" for fold in range(1, manifest.recipe.folds + 1)]
    settings = ", ".join(f"{key} {json.dumps(value)}" for key, value in manifest.recipe)
    lineage = "It continues no earlier version."
    if parent := manifest.parent:
        lineage = f"It continues {escaped(parent.name)}, and holds out nothing trained on there."
    paragraphs = [
        f"# {escaped(manifest.name)}",
        escaped(description(manifest)),
        *map(escaped, [*release.notes, *manifest.notes]),
        Grid.of(["partition", "meaning", *folds], sizes).markdown(),
        *_evidence(manifest),
        *_columns(manifest),
        *([_IN_SQL] if manifest.format != "fasta" else []),
        "## Provenance",
        f"Digest: `{manifest.digest}`. `grimm verify` checks the files against {MANIFEST}.",
        lineage,
        f"Recipe: {escaped(settings)}.",
        Grid.of(
            ["source", "release", "SHA-256"],
            [[s.name, s.release, s.sha256] for s in release.sources],
        ).markdown(),
        terms_of_use(manifest),
    ]
    front = [f"{key}: {_yaml(value)}" for key, value in header.items()]
    front += ["configs:", *(f"- {_yaml(config)}" for config in _configs(manifest, with_gaps))]
    return "\n".join(["---", *front, "---", "", "\n\n".join(paragraphs), ""])
