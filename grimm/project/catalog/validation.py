"""Validate versions without waiting for SQLModel and pandera, which are slow to import."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module

import pyarrow as pa

from grimm.core.version import Version


@contextmanager
def loading_validation() -> Iterator[None]:
    """Import them on another thread during the block."""
    with ThreadPoolExecutor(1) as meanwhile:
        for module in ("grimm.project.catalog.version_rows", "pandera.pyarrow"):
            meanwhile.submit(import_module, module)
        yield


def validate_versions(*versions: Version) -> None:
    """Check every table of the versions with pandera: types, values, keys and foreign keys."""
    from grimm.project.catalog.version_rows import version_rows
    from grimm.schemas.tables import validate

    tables = defaultdict(list)
    for version in versions:
        for entity, rows in version_rows(version).items():
            tables[entity].append(rows)
    validate({entity: pa.concat_tables(parts) for entity, parts in tables.items()})
