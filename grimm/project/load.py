from grimm.project.stored import NotBuilt
from grimm.project.versions import load_version, version_record

__all__ = ["NotBuilt", "load_version", "version_record"]
