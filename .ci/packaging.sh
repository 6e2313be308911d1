#!/usr/bin/env bash
# The product as users install it: outside the checkout, from a wheel and from a git URL, with and
# without extras.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$root/.venv/bin/pip" wheel --quiet --no-deps --wheel-dir "$work" "$root"
wheel=$(echo "$work"/secondchair-*.whl)
cd "$work"

check() {
  local python=$root/.venv/bin/python requirement=$1 venv
  venv=$(mktemp -d -p "$work")
  echo "== $("$python" --version): $requirement"
  "$python" -m venv "$venv"
  "$venv/bin/pip" install --quiet --no-compile --constraint "$root/constraints.txt" "$requirement"
  "$venv/bin/python" "$root/.ci/installed.py"
  rm -rf "$venv"
}

check "$wheel"
check "secondchair[all] @ git+file://localhost$root"
check "git+file://$root"
check "${wheel}[all]"
