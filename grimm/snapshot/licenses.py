"""The licence ids that the Hugging Face Hub accepts. It refuses a card with any other."""

import re

# The ids of https://huggingface.co/docs/hub/repositories-licenses that data is published under.
_IDS = """
    afl-3.0 agpl-3.0 apache-2.0 artistic-2.0 bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear
    bsl-1.0 c-uda cc cc0-1.0 cc-by-2.0 cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0
    cc-by-nc-4.0 cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0 cc-by-nc-sa-3.0 cc-by-nc-sa-4.0
    cc-by-nd-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cdla-permissive-1.0 cdla-permissive-2.0 cdla-sharing-1.0
    ecl-2.0 epl-1.0 epl-2.0 etalab-2.0 eupl-1.1 gfdl gpl gpl-2.0 gpl-3.0 isc lgpl lgpl-2.1 lgpl-3.0
    mit mpl-2.0 ms-pl ncsa odbl odc-by openrail osl-3.0 pddl unlicense zlib unknown other
"""
_ACCEPTED = frozenset(_IDS.split())
# Common names, and SPDX ids that the Hub writes differently.
_OTHER_NAMES = {
    "cc0": "cc0-1.0",
    "odbl-1.0": "odbl",
    "odc-by-1.0": "odc-by",
    "pddl-1.0": "pddl",
}


def license_fields(text: str) -> dict[str, str]:
    """A card's `license`, and its `license_name` if the Hub has no id for it."""
    words = re.findall(r"[a-z0-9]+(?:\.\d+)*", text.lower())
    name = "-".join(word for word in words if word not in ("license", "licence"))
    id = _OTHER_NAMES.get(name, name.removesuffix("-only"))
    if id in _ACCEPTED:
        return {"license": id}
    return {"license": "other", "license_name": name[:80].strip("-.") or "other"}
