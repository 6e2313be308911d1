#!/usr/bin/env bash
# The real clients that tests/clients runs, at pinned versions and apart from our own packages.
set -euo pipefail

pins=tests/clients/programs
home=.cache/clients
mkdir -p "$home"

command -v ip >/dev/null || apt-get install -y --no-install-recommends iproute2

[ -x "$home/venv/bin/pip" ] || .venv/bin/python -m venv "$home/venv"
"$home/venv/bin/pip" install --quiet --disable-pip-version-check -r "$pins/requirements.txt"

cp "$pins/package.json" "$home/"
npm install --prefix "$home" --no-package-lock --ignore-scripts --no-audit --no-fund
