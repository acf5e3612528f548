# The pipeline. Releases and recipes are listed in params.yaml; this file needs no editing.
# `persist` lets a stage keep what is still current, and replace the rest only when it is whole.
stages:
  download:
    foreach: ${downloads}
    do:
      cmd: python -m grimm stage --pipeline 3 download
      params:
        - downloads.${key}
      outs:
        - data/downloads/${key}: {persist: true}

  release:
    foreach: ${releases}
    do:
      cmd: python -m grimm stage --pipeline 3 release
      deps:
        - ${item.source}
      params:
        - releases.${key}
      outs:
        - data/releases/${key}: {persist: true}

  external:
    foreach: ${external}
    do:
      cmd: python -m grimm stage --pipeline 3 external
      deps:
        - ${item}
      outs:
        - data/external/${key}.json: {persist: true}

  index:
    cmd: python -m grimm stage --pipeline 3 index
    deps:
      - data/releases
    params:
      - releases
      - recipes
      - assessed
    outs:
      - data/index: {persist: true}

  versions:
    cmd: python -m grimm stage --pipeline 3 versions
    deps:
      - data/releases
      - data/index
    params:
      - releases
      - recipes
      - downloads
    outs:
      - data/versions: {persist: true}
      - data/metrics/diversity.csv: {cache: false, persist: true}
      - data/metrics/versions: {cache: false, persist: true}

  assess:
    cmd: python -m grimm stage --pipeline 3 assess
    deps:
      - data/index
      - data/versions
      - data/external
    params:
      - releases
      - recipes
      - assessed
      - external
    outs:
      - data/nearest: {persist: true}
      - data/baselines: {persist: true}
      - data/reports: {persist: true}
      - data/metrics/baselines.json: {cache: false, persist: true}

  coding:
    foreach: ${downloads}
    do:
      cmd: python -m grimm stage --pipeline 3 coding
      deps:
        - data/downloads/${key}
        - data/releases
        - data/versions
        - data/reports # only so that the protein benchmark is finished before ENA is asked
      params:
        - downloads.${key}
      outs:
        - data/coding/${key}: {persist: true}

  catalog:
    cmd: python -m grimm stage --pipeline 3 catalog
    deps:
      - data/releases
      - data/versions
      - data/nearest
      - data/baselines
      - data/coding
    params:
      - releases
      - recipes
    outs:
      - data/catalog.stamp: {persist: true}

# No stage owns this folder, because `grimm evaluate` adds to it between builds.
metrics:
  - data/summary

plots:
  - clusters by threshold:
      template: scatter
      x: identity
      y: {data/metrics/diversity.csv: clusters}
  - testable labels by threshold:
      template: scatter
      x: identity
      y: {data/metrics/diversity.csv: testable_labels}
  - largest cluster by threshold:
      template: scatter
      x: identity
      y: {data/metrics/diversity.csv: largest_cluster_share}
