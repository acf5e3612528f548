"""Find the files of a split that was made elsewhere, laid out like the published GRIMM data."""

import re
from pathlib import Path

from grimm.base.errors import GrimmError
from grimm.base.progress import log

_FOLD = re.compile(r"(?:split|fold)[-_ ]?(\d+)", re.IGNORECASE)
_PARTITIONS = {
    **{name: name for name in ("train", "validation", "test1", "test2", "test", "validation2")},
    **dict.fromkeys(("valid", "val", "dev"), "validation"),
    "training": "train",
}


def partition_named(written: str) -> str | None:
    return _PARTITIONS.get(re.sub(r"[-_ ]", "", written.lower()))


def partition_files(folder: Path) -> list[dict[str, Path]]:
    """For each fold, its files by partition. Without `split_<fold>` folders there is one."""
    if not folder.is_dir():
        raise GrimmError(
            f"{folder}: is no folder. Give single files with --train and --test, or name the "
            "column of partitions with --partition"
        )
    if (folder / "amino_acids").is_dir():
        folder /= "amino_acids"
    numbered = sorted(
        (int(found[1]), path)
        for path in folder.iterdir()
        if path.is_dir() and (found := _FOLD.fullmatch(path.name))
    )
    if [number for number, _ in numbered] != list(range(1, len(numbered) + 1)):
        names = ", ".join(path.name for _, path in numbered)
        raise GrimmError(f"{folder}: the folds must count from 1 without a gap, unlike {names}")
    return [_files_of_fold(path) for _, path in numbered] or [_files_of_fold(folder)]


def _files_of_fold(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    others = []
    for path in sorted(folder.glob("[!.]*")):
        partition = partition_named(path.name.partition(".")[0])
        if partition is None or path.is_dir():
            others.append(path.name)
        elif partition in files:
            raise GrimmError(
                f"{folder}: {files[partition].name} and {path.name} are both {partition}; keep one"
            )
        else:
            files[partition] = path
    if "train" not in files or len(files) < 2:
        raise GrimmError(
            f"{folder}: needs folders split_1, split_2 and so on, or a file named train and one "
            "named validation, test, test1 or test2, such as train.tsv and test.tsv"
        )
    if others:
        log.warning("%s: named after no partition, so left out: %s", folder, ", ".join(others))
    return files
