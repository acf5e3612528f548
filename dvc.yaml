# The pipeline. Releases and recipes are listed in params.yaml; this file needs no editing.
# `persist` keeps an output until its stage has a whole new one to put in its place.
stages:
  download:
    foreach: ${downloads}
    do:
      cmd: python -m grimm stage download '${key}'
      params:
        - downloads.${key}
      outs:
        - data/downloads/${key}: {persist: true}

  release:
    foreach: ${releases}
    do:
      cmd: python -m grimm stage release '${key}'
      deps:
        - ${item.source}
      params:
        - releases.${key}
        - algorithms.release
      outs:
        - data/releases/${key}: {persist: true}

  parents:
    foreach: ${releases}
    do:
      cmd: python -m grimm stage parents '${key}'
      deps:
        - data/versions/${item.previous}
      params:
        - recipes
      outs:
        - data/parents/${key}: {persist: true}

  version:
    matrix:
      release: ${releases}
      recipe: ${recipes}
    cmd: python -m grimm stage version '${item.recipe}' '${item.release}'
    deps:
      - data/releases/${item.release}
      - data/parents/${item.release}/${item.recipe}.json
    params:
      - recipes.${item.recipe}
      - algorithms.split
    outs:
      - data/versions/${item.release}/${item.recipe}: {persist: true}
    metrics:
      - data/metrics/${item.recipe}_${item.release}.json: {cache: false, persist: true}

  nearest:
    matrix:
      release: ${releases}
      recipe: ${assessed}
    cmd: python -m grimm stage nearest '${item.recipe}' '${item.release}'
    deps:
      - data/versions/${item.release}/${item.recipe}
    params:
      - algorithms.nearest
    outs:
      - data/nearest/${item.release}/${item.recipe}.parquet: {persist: true}

  external:
    foreach: ${external}
    do:
      cmd: python -m grimm stage external '${key}'
      deps:
        - ${item}
      outs:
        - data/baselines/_external/${key}.json: {persist: true}

  externals:
    cmd: python -m grimm stage externals
    params:
      - external
    outs:
      - data/baselines/_external/_index.json: {persist: true}

  # These two read the nearest tables where they are current, and otherwise compute the same.
  baseline:
    foreach: ${releases}
    do:
      cmd: python -m grimm stage baseline '${key}'
      deps:
        - data/versions/${key}
        - data/baselines/_external
      params:
        - assessed
        - algorithms.nearest
        - algorithms.score
      outs:
        - data/baselines/${key}: {persist: true}
      metrics:
        - data/scores/homology_${key}.json: {cache: false, persist: true}

  report:
    foreach: ${releases}
    do:
      cmd: python -m grimm stage report '${key}'
      deps:
        - data/versions/${key}
        - data/versions/${item.previous}
        - data/baselines/${key}
        - data/baselines/_external
      params:
        - recipes
        - algorithms.nearest
        - algorithms.score
      outs:
        - data/reports/${key}: {persist: true}

  catalog:
    cmd: python -m grimm stage catalog
    deps:
      - data/versions
      - data/nearest
      - data/baselines
      - data/reports
      - data/scores
    params:
      - releases
      - recipes
    outs:
      - data/catalog.stamp: {persist: true}
      - data/metrics/diversity.csv: {cache: false, persist: true}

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
