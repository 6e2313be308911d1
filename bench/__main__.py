"""Run every benchmark, each in a process of its own."""

import pkgutil
import subprocess
import sys

import bench

failed = []
for module in pkgutil.iter_modules(bench.__path__):
    if not module.ispkg and not module.name.startswith("_"):
        print(f"\n== bench.{module.name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"bench.{module.name}"]).returncode:
            failed.append(module.name)
if failed:
    sys.exit(f"These benchmarks failed: {', '.join(failed)}")
