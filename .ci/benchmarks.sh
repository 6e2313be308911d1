#!/usr/bin/env bash
# Every benchmark still runs and gets right answers. These samples are too short for their figures to count.
set -euo pipefail
cd "$(dirname "$0")/.."

while read -r -a benchmark; do
  echo "== bench.${benchmark[*]}"
  .venv/bin/python -m "bench.${benchmark[0]}" "${benchmark[@]:1}" >/dev/null </dev/null
done <<'END'
agents --sessions 5 --turns 100
check --log-megabytes 1
clouds --no-peers --seconds 0.3 --repeats 1
filtering --repeats 1
folder --passages 2000
gateway --no-peers --rows relay translated advisor first-token --seconds 0.3 --repeats 1
gateway --tls --rows relay-large --seconds 0.3 --repeats 1
guard
ledger --records 4000 --repeats 1
scale --seconds 0.3
soak --requests 2000
web --seconds 0.3
END
