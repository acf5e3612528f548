"""A snapshot's Hugging Face data card."""

import json
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from grimm.base.markdown import escaped, markdown_table
from grimm.model.targets import kind_of
from grimm.schemas.manifest import Manifest
from grimm.snapshot.layout import (
    ANNOTATIONS,
    MANIFEST,
    annotation_fields,
    partition_file,
    row_fields,
)

METHOD = (
    "Method: Ashley Babjac and Adrienne Hoarfrost, GRIMM: Genetic stRatification for Inference in "
    "Molecular Modeling, arXiv:2602.16504."
)
_MEANINGS = {
    "train": "for training",
    "validation": "for choosing models",
    "test1": "closed set: labels that train has",
    "test2": "open set: labels that train lacks",
    "test": "this fold's share of the clusters",
    "excluded": "left out; the reasons are in reasons.tsv",
}


def filled_partitions(manifest: Manifest, fold: int) -> dict[str, str]:
    """`datasets` refuses an empty split."""
    sizes = manifest.counts.folds[fold - 1]
    return {
        partition: partition_file(fold, partition, manifest.format)
        for partition in manifest.recipe.partitions
        if sizes.get(partition)
    }


def description(manifest: Manifest) -> str:
    recipe, counts = manifest.recipe, manifest.counts
    rows = "proteins" if manifest.molecule == "protein" else "nucleotide sequences"
    target = kind_of(manifest).described(counts.labels, manifest.target)
    checked = ""
    if manifest.engine and recipe.scheme.keeps_clusters:
        how = "aligning every pair" if manifest.engine.exhaustive else "a heuristic search"
        checked = f" The {manifest.engine.name} engine checked this by {how}."
    return (
        f"{counts.proteins:,} {rows} {target} in {counts.clusters:,} "
        f"clusters, split by the {recipe.protocol} protocol into {recipe.folds} folds. "
        f"{manifest.bound}{checked}"
    )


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
        {"name": field.title, "dtype": "string" if field.name in text else _dtype(field.type)}
        for field in fields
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


def _dtype(kind: pa.DataType) -> str:
    return {"double": "float64", "large_string": "string"}.get(str(kind), str(kind))


def data_card(manifest: Manifest, with_gaps: Collection[str]) -> str:
    """`with_gaps` names the fields in which some row has no value."""
    release = manifest.release
    header = {
        "pretty_name": manifest.name,
        "license": release.license,
        "tags": ["biology", "protein-function", "grimm"],
    }
    partitions = list(manifest.counts.folds[0])
    sizes = [
        [name, _MEANINGS[name], *(f[name] for f in manifest.counts.folds)] for name in partitions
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
        markdown_table(["partition", "meaning", *folds], sizes),
        "## Provenance",
        f"Digest: `{manifest.digest}`. `grimm verify` checks the files against {MANIFEST}.",
        lineage,
        f"Recipe: {escaped(settings)}.",
        markdown_table(
            ["source", "release", "SHA-256"],
            [[s.name, s.release, s.sha256] for s in release.sources],
        ),
        "## Credits and licence",
        *map(escaped, release.credits),
        f"Licence of the data: {escaped(release.license)}. "
        "Changes to the source: rows were filtered, clustered and split.",
        METHOD,
    ]
    # JSON is YAML, and keeps a user's text from being read as anything else.
    front = [f"{key}: {json.dumps(value)}" for key, value in header.items()]
    front += ["configs:", *(f"- {json.dumps(config)}" for config in _configs(manifest, with_gaps))]
    return "\n".join(["---", *front, "---", "", "\n\n".join(paragraphs), ""])
