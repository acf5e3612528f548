PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: build test lint schema

build: .venv/installed
	.venv/bin/dvc repro
	.venv/bin/grimm versions

test: .venv/installed .venv/frames
	.venv/bin/pytest -q -n 2 --dist loadfile --no-loadscope-reorder
	PYTHONPATH=$(CURDIR)/.venv/frames .venv/bin/pytest -q tests/test_notebooks.py -k frame

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.ci/layers

schema: .venv/installed
	.venv/bin/python -c "import json; from grimm.schemas.manifest import Manifest as M; \
	print(json.dumps(M.model_json_schema(), indent=2))" > schemas/manifest.schema.json

.venv/installed: pyproject.toml constraints.txt
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install -q -c constraints.txt -e '.[dev]'
	touch $@

# Kept apart, so that all other tests show GRIMM to work without pandas.
.venv/frames: .venv/installed
	.venv/bin/uv pip install -q --system-certs -p .venv -c constraints.txt --group frames --target $@
	touch $@
