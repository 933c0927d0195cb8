#!/usr/bin/env bash
# Installs a built wheel and the example extension in a new environment, and runs the example's lit suite there.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A copy, since building leaves files in the tree, and would pick up those of an earlier build.
mkdir "$work/source"
cp -RP "$root"/{dialects,lowering,passes,tools,tilewright,examples,pyproject.toml,README.md} "$work/source"
cd "$work"
"${PYTHON:-python3}" -m venv venv
venv/bin/pip wheel --quiet --no-deps --wheel-dir wheels ./source
venv/bin/pip install --quiet wheels/*.whl source/examples/extension lit filecheck
mv source/examples/extension/tests tests
rm -rf source
TMPDIR=$work venv/bin/lit --succinct --verbose tests
