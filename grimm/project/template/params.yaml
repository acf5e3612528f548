# What `dvc repro` builds: every recipe on every release, as <recipe>_<release>.

# Oldest first. `grimm add-release` adds one. Keep the quotes: YAML reads 2025_02 as a number.
# The two samples are not UniProt releases (see data/sample/README.md); delete them at will.
releases:
  "sample_1":
    source: data/sample/sample_1.tsv.gz
    previous: "none"
    sample: true
  "sample_2":
    source: data/sample/sample_2.tsv.gz
    previous: "sample_1"
    sample: true

recipes:
  # The benchmark: given clusters, joined wherever two proteins are over 50% identical.
  ec:
    protocol: strict
    identity: 0.5
    folds: 5
    seed: 0
    test1: 0.1
    validation: 0.1
  # The paper's method: cluster ids alone, label by label, split afresh on each release.
  published: {protocol: per-label, fresh: true}
  # The partition sizes of `ec` without clusters: what leakage is worth.
  random: {protocol: random}
  # The sweep.
  identity_90: {clusters: none, identity: 0.9}
  identity_70: {clusters: none, identity: 0.7}
  identity_50: {clusters: none, identity: 0.5}
  identity_30: {clusters: none, identity: 0.3}

# The recipes that get a nearest-train table, a homology baseline and a report.
assessed: [ec, published, random, identity_90, identity_70, identity_50, identity_30]

# Test sets from elsewhere, as name: file.
external: {}

# What to fetch from UniProt. `grimm add-release current` fills this in.
downloads: {}
