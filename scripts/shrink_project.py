"""Make a new project quick to build: python scripts/shrink_project.py DIR RECIPE..."""

import gzip
import sys
from pathlib import Path

from ruamel.yaml import YAML

root, recipes = Path(sys.argv[1]), sys.argv[2:]
for sample in (root / "data" / "sample").glob("*.gz"):
    header, *rows = gzip.decompress(sample.read_bytes()).splitlines(keepends=True)
    kept = [row for row in rows if row.partition(b"\t")[0].endswith(b"7")]
    sample.write_bytes(gzip.compress(b"".join([header, *kept]), mtime=0))
params = YAML().load(root / "params.yaml")
params.update(recipes={name: params["recipes"][name] for name in recipes}, assessed=recipes[:1])
YAML().dump(params, root / "params.yaml")
