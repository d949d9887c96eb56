#!/bin/sh
# Install blursweep on a node at its tested versions. Usage: install.sh PYTHON [PACKAGE ...]
set -eu
cd "$(dirname "$0")/.."
python=$1
shift
[ -x .venv/bin/pip ] || "$python" -m venv .venv
.venv/bin/pip install --quiet --constraint constraints.txt --editable . "$@"
