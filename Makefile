# The first Python that the pinned packages support. grain and array-record lack 3.15.
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python --version 2>/dev/null | grep -q ' 3\.1[1-4]\.' && echo $$python && break; done)
BIN := .venv/bin

.PHONY: demo test

demo: .venv/installed
	$(BIN)/mmda --config=configs/seal_watch.py

test: .venv/installed
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

.venv/installed: requirements.txt pyproject.toml
	$(if $(PYTHON),,$(error Found no Python from 3.11 to 3.14. Name one: make demo PYTHON=PATH))
	@echo "Installing into .venv. The first time takes a few minutes."
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	touch $@
