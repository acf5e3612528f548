"""Clients of UniProt, ENA and ENZYME."""

from grimm.remote.check import check_servers
from grimm.remote.fetch import fetch_release
from grimm.remote.releases import current_release

__all__ = ["check_servers", "current_release", "fetch_release"]
