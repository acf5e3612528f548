"""Clients of UniProt, ENA and ENZYME."""

from grimm.remote.check import check_servers
from grimm.remote.fetch import announcement, fetch_coding_sequences, fetch_release
from grimm.remote.releases import current_release

__all__ = [
    "announcement",
    "check_servers",
    "current_release",
    "fetch_coding_sequences",
    "fetch_release",
]
