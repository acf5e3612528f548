"""The code that Numba compiles, with the functions that prepare its arrays.

The rest of the package imports these modules only when it searches, so that a command that does
not search never loads Numba, which takes a tenth of a GB.
"""

import hashlib
from pathlib import Path

_FILES = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
# Tells whether stored machine code, or a Dask worker, has the same source of `similarity`.
# Read as text, so that Windows' line ends make no difference.
DIGEST = hashlib.sha256("".join(f.read_text("utf-8") for f in _FILES).encode()).hexdigest()[:16]
