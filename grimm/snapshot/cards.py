"""A snapshot's Hugging Face data card and its Croissant metadata."""

import json
from datetime import UTC, datetime
from typing import Any

from grimm.base.markdown import escaped, markdown_table
from grimm.schemas.manifest import Manifest
from grimm.snapshot.layout import ANNOTATIONS, MANIFEST, column_title, partition_file, row_columns

METHOD = (
    "Method: Ashley Babjac and Adrienne Hoarfrost, GRIMM: Genetic stRatification for Inference in "
    "Molecular Modeling, arXiv:2602.16504."
)
_MEDIA_TYPES = {
    "tsv": "text/tab-separated-values",
    "parquet": "application/x-parquet",
    "fasta": "text/plain",
}
_MEANINGS = {
    "train": "for training",
    "validation": "for choosing models",
    "test1": "closed set: labels that train has",
    "test2": "open set: labels that train lacks",
    "test": "this fold's share of the clusters",
    "excluded": "left out; the reasons are in reasons.tsv",
}


def _filled_partitions(manifest: Manifest, fold: int) -> dict[str, str]:
    """`datasets` refuses an empty split."""
    sizes = manifest.counts.folds[fold - 1]
    return {
        partition: partition_file(fold, partition, manifest.format)
        for partition in manifest.recipe.partitions
        if sizes.get(partition)
    }


def _description(manifest: Manifest) -> str:
    recipe, counts = manifest.recipe, manifest.counts
    rows = "proteins" if manifest.molecule == "protein" else "coding sequences"
    checked = ""
    if manifest.engine and recipe.protocol != "random":
        how = "aligning every pair" if manifest.engine.exhaustive else "a heuristic search"
        checked = f" The {manifest.engine.name} engine checked this by {how}."
    return (
        f"{counts.proteins:,} {rows} with {counts.labels:,} labels in {counts.clusters:,} "
        f"clusters, split by the {recipe.protocol} protocol into {recipe.folds} folds. "
        f"{manifest.bound}{checked}"
    )


def _configs(manifest: Manifest) -> list[dict[str, Any]]:
    # Without these, pandas reads the label "NA" as missing and the id "007" as a number.
    as_text: dict[str, Any] = {"sep": "\t", "na_filter": False}
    columns = [column_title(name, manifest) for name in row_columns(manifest)]
    if manifest.format == "fasta":
        columns.remove("Sequence")
        files = {"annotations": {"annotations": ANNOTATIONS}}
    else:
        folds = range(1, manifest.recipe.folds + 1)
        files = {f"split_{fold}": _filled_partitions(manifest, fold) for fold in folds}
    return [
        {
            "config_name": name,
            "default": number == 0,
            "data_files": [{"split": split, "path": path} for split, path in splits.items()],
            "features": [{"name": column, "dtype": "string"} for column in columns],
            **({} if manifest.format == "parquet" else as_text),
        }
        for number, (name, splits) in enumerate(files.items())
    ]


def data_card(manifest: Manifest) -> str:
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
        _description(manifest),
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
    front += ["configs:", *(f"- {json.dumps(config)}" for config in _configs(manifest))]
    return "\n".join(["---", *front, "---", "", "\n\n".join(paragraphs), ""])


def _context() -> dict[str, Any]:
    plain = (
        "citeAs column extract field fileProperty fileObject fileSet format includes isLiveDataset "
        "jsonPath key md5 parentField path recordSet references regex repeated replace "
        "samplingRate separator source subField transform equivalentProperty"
    )
    return {
        "@language": "en",
        "@vocab": "https://schema.org/",
        "sc": "https://schema.org/",
        "cr": "http://mlcommons.org/croissant/",
        "rai": "http://mlcommons.org/croissant/RAI/",
        "dct": "http://purl.org/dc/terms/",
        "conformsTo": "dct:conformsTo",
        "data": {"@id": "cr:data", "@type": "@json"},
        "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
        "examples": {"@id": "cr:examples", "@type": "@json"},
        **{term: f"cr:{term}" for term in plain.split()},
    }


def croissant(manifest: Manifest) -> dict[str, Any]:
    def record_set(path: str) -> dict[str, Any]:
        name = path.rpartition(".")[0].replace("/", "_")
        fields = [
            {
                "@type": "cr:Field",
                "@id": f"{name}/{column}",
                "dataType": "sc:Text",
                "source": {
                    "fileObject": {"@id": path},
                    "extract": {"column": column_title(column, manifest)},
                },
            }
            for column in row_columns(manifest)
            if path != ANNOTATIONS or column != "sequence"
        ]
        return {"@type": "cr:RecordSet", "@id": name, "field": fields}

    folds = range(1, manifest.recipe.folds + 1)
    tables = [path for fold in folds for path in _filled_partitions(manifest, fold).values()]
    return {
        "@context": _context(),
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": manifest.name,
        "description": " ".join([_description(manifest), *manifest.release.notes]),
        "license": manifest.release.license,
        "url": f"urn:sha256:{manifest.digest}",
        "creator": [{"@type": "sc:Organization", "name": name} for name in _creators(manifest)],
        "datePublished": datetime.now(UTC).date().isoformat(),
        "version": "1.0.0",
        "citeAs": f"{manifest.name}, digest {manifest.digest}. {METHOD}",
        "distribution": [
            {
                "@type": "cr:FileObject",
                "@id": path,
                "contentUrl": path,
                "encodingFormat": _MEDIA_TYPES[path.rpartition(".")[2]],
                "sha256": checksum,
            }
            for path, checksum in manifest.files.items()
        ],
        "recordSet": [
            record_set(path) for path in ([ANNOTATIONS] if manifest.format == "fasta" else tables)
        ],
    }


def _creators(manifest: Manifest) -> list[str]:
    return manifest.release.credits or ["not stated"]
