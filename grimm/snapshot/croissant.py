"""A snapshot's Croissant metadata."""

import os
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from grimm.base.cells import VECTOR
from grimm.base.errors import GrimmError
from grimm.schemas.manifest import Manifest
from grimm.snapshot.cards import METHOD, description, filled_partitions
from grimm.snapshot.layout import ANNOTATIONS, Field, annotation_fields, file_titles, row_fields

_MEDIA_TYPES = {
    "tsv": "text/tab-separated-values",
    "parquet": "application/x-parquet",
    "fasta": "text/plain",
}
_OWN_IDS = ("accession", "coding_id", "labels", "cluster", "status", "sequence")
_DATA_TYPES = {
    "double": "sc:Float",
    "int64": "sc:Integer",
    "uint64": "sc:Integer",
    "bool": "sc:Boolean",
}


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
        columns = (annotation_fields if path == ANNOTATIONS else row_fields)(manifest)
        fields = [
            {
                "@type": "cr:Field",
                "@id": f"{name}/{_field_id(field, manifest)}",
                **_data_type(field, manifest),
                "source": {
                    "fileObject": {"@id": path},
                    "extract": {"column": title},
                },
            }
            for field, title in zip(columns, file_titles(columns, manifest.format), strict=True)
        ]
        return {"@type": "cr:RecordSet", "@id": name, "field": fields}

    folds = range(1, manifest.recipe.folds + 1)
    tables = [path for fold in folds for path in filled_partitions(manifest, fold).values()]
    return {
        "@context": _context(),
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": manifest.name,
        "description": " ".join([description(manifest), *manifest.release.notes]),
        "license": manifest.release.license,
        "url": f"urn:sha256:{manifest.digest}",
        "creator": [{"@type": "sc:Organization", "name": name} for name in _creators(manifest)],
        **_publication_date(),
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


def _data_type(field: Field, manifest: Manifest) -> dict[str, Any]:
    if field.type == VECTOR and manifest.format == "parquet":
        return {"dataType": "sc:Float", "repeated": True}
    return {"dataType": _DATA_TYPES.get(str(field.type), "sc:Text")}


def _field_id(field: Field, manifest: Manifest) -> str:
    """An id holds no spaces. The user's names are quoted as in a URL, so that they stay apart."""
    if field.name == "target" and not manifest.target:
        return "labels"
    if field.carried or field.name == "target":
        name = quote(field.title, safe="")
        return f"source/{name}" if name in _OWN_IDS else name
    return field.name


def _creators(manifest: Manifest) -> list[str]:
    return manifest.release.credits or ["not stated"]


def _publication_date() -> dict[str, str]:
    """Only the publisher knows it. Today's date would make the same export differ by day."""
    if not (seconds := os.environ.get("SOURCE_DATE_EPOCH")):
        return {}
    try:
        return {"datePublished": datetime.fromtimestamp(int(seconds), UTC).date().isoformat()}
    except (ValueError, OverflowError, OSError):
        raise GrimmError(f"SOURCE_DATE_EPOCH: '{seconds}' is not seconds since 1970") from None
