"""A digest of this package's source, which tells whether two searches run the same code."""

import hashlib
from pathlib import Path

_FILES = sorted(Path(__file__).parent.rglob("*.py"), key=Path.as_posix)
# Read as text, so that Windows' line ends make no difference.
DIGEST = hashlib.sha256("".join(f.read_text("utf-8") for f in _FILES).encode()).hexdigest()[:16]
