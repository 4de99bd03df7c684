# Each target creates the virtual environment that it needs.
PYTHON ?= python$(shell cat .python-version)

.PHONY: demo test lint docs graphs

demo: .venv-demo/ready
	.venv-demo/bin/subnyq demo -o subnyq-demo --force

test: .venv/ready
	OMP_NUM_THREADS=1 .venv/bin/pytest -n auto

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

docs: .venv/ready
	.venv/bin/sphinx-build --quiet --fail-on-warning --conf-dir docs . site
	@echo "Open site/docs/index.html"

graphs: .venv/ready
	.venv/bin/python -m subnyq.nn.export

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet uv
	.venv/bin/uv pip install --quiet --python .venv --editable ".[torch,dask,mri]" --group dev
	touch $@
