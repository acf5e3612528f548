"""Lines of an id and any number of scored calls, as CLEAN and DeepGOPlus write them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, exploded, numpy
from grimm.base.errors import GrimmError
from grimm.core.table import Table

_CALL = re.compile(rb'[,;|\t][" ]*(EC:[\dn.-]+/|[A-Z]+:\d+\|)\d+[.,]?\d*(?![\d.])', re.IGNORECASE)
_EXAMPLE = "EC:1.1.1.1/4.2 or GO:0005737|0.9"


def read_call_lists(place: str, text: bytes) -> Table | None:
    """One row per call, with `prediction` and `value`; None if `text` has another form."""
    if not _CALL.search(text, 0, 1 << 16):
        return None
    lines = pc.split_pattern(pa.array([text], pa.large_binary()).cast(TEXT), "\n").flatten()
    bare = pc.utf8_trim(pc.replace_substring(lines, '"', ""), ",;|\t ")
    parts = pc.split_pattern(
        pc.replace_substring_regex(bare, r"(?i)[,;|\t ]+([a-z]+:)", "\n\\1"), "\n"
    )
    ids = pc.list_element(parts, 0)
    # Titles and notes may stand above the first call. Below it, a bare id is an abstention.
    started = np.cumsum(numpy(pc.match_substring_regex(bare, r"[,;|\t ]\w+:[\w.-]+[/|]\d"))) > 0
    body = started & numpy(pc.match_substring_regex(ids, "^[^#]"))
    if not body.any():
        raise GrimmError(f"{place}: no line is an id followed by calls such as {_EXAMPLE}")
    proteins = Table(place, pa.table({"id": ids.filter(body)}), np.flatnonzero(body) + 1)
    proteins.refuse(
        pc.match_substring_regex(proteins.cells["id"], r"^[^ ]*[,;\t]"),
        lambda _: f"CLEAN's format has an id and then only calls such as {_EXAMPLE}",
    )
    line, calls = exploded(pc.list_slice(parts.filter(body), 1))
    fields = pc.extract_regex(calls, r"^(?P<prediction>[^/|]+)[/|](?P<value>[^/|]+)$")
    proteins.take(line).refuse(
        pc.is_null(fields),
        lambda row: f"'{calls[row].as_py()[:60]}' is not a call such as {_EXAMPLE}",
    )
    silent = np.flatnonzero(np.bincount(line, minlength=len(proteins)) == 0)
    table = proteins.take(np.concatenate([line, silent])).with_roles(id="id")
    for name in ("prediction", "value"):
        nothing = pa.repeat(pa.scalar("", TEXT), len(silent))
        table = table.with_cells(name, pa.concat_arrays([fields.field(name), nothing]))
    return table
