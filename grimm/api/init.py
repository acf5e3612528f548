"""`grimm init`."""

import shutil
import subprocess
from pathlib import Path

from grimm.base.errors import GrimmError
from grimm.base.files import is_system_file, remove
from grimm.project.layout import TEMPLATE


def init(folder: str | Path) -> Path:
    """Make a project with git, DVC, params.yaml and the sample, in a new or empty folder."""
    root = Path(folder).resolve()
    held = sorted(path.name for path in root.iterdir()) if root.exists() else []
    own = [name for name in held if not is_system_file(root / name)]
    if others := [name for name in own if name not in (".git", ".venv", "venv")]:
        raise GrimmError(f"{folder}: holds other files, such as {others[0]}; name an empty folder")
    if not shutil.which("git"):
        raise GrimmError("git is not installed, and a project needs it")
    try:
        # Not copytree: an installed package's files and folders may be read-only.
        for path in filter(Path.is_file, TEMPLATE.rglob("*")):
            target = root / path.relative_to(TEMPLATE)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
        git = subprocess.run(["git", "init", "-q"], cwd=root, capture_output=True)
        if git.returncode:
            cause = git.stderr.decode(errors="replace").strip()
            raise GrimmError(f"{folder}: `git init` failed: {cause}")
    except BaseException:
        for made in [path for path in root.glob("*") if path.name not in held]:
            remove(made)
        raise
    return root
