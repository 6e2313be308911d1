#!/usr/bin/env bash
# The product as users install it: outside the checkout, from a wheel and from a git URL, with and
# without extras, on the oldest Python that it supports and on the newest.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

newest=$root/.cache/python-newest
[ -x "$newest/bin/python" ] || micromamba create --quiet --yes --prefix "$newest" -c conda-forge python=3.15
"$root/.venv/bin/pip" wheel --quiet --no-deps --wheel-dir "$work" "$root"
wheel=$(echo "$work"/secondchair-*.whl)
cd "$work"

check() {
  local python=$1 requirement=$2 venv
  venv=$(mktemp -d -p "$work")
  echo "== $("$python" --version): $requirement"
  "$python" -m venv "$venv"
  "$venv/bin/pip" install --quiet --no-compile --constraint "$root/constraints.txt" "$requirement"
  "$venv/bin/python" "$root/.ci/installed.py"
  rm -rf "$venv"
}

check "$root/.venv/bin/python" "$wheel"
check "$root/.venv/bin/python" "secondchair[all] @ git+file://localhost$root"
check "$newest/bin/python" "git+file://$root"
check "$newest/bin/python" "${wheel}[all]"
