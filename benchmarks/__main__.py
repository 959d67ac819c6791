import os
import platform
import sys
import tempfile
from argparse import ArgumentParser
from importlib.metadata import version
from pathlib import Path

# These choose an older, slower OpenBLAS kernel for every process. They must go before NumPy loads.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

from threadpoolctl import threadpool_info  # noqa: E402

from benchmarks import breadth, defaults, families, operations, options, serving, training, uploads  # noqa: E402
from benchmarks.harness import Bench  # noqa: E402

HEAD = "| Job | betahat | Fastest peer | Ratio | Target |\n| --- | --- | --- | --- | --- |"
MODULES = [training, families, defaults, uploads, serving, options, breadth, operations]
JOBS = {name: job for module in MODULES for name, job in module.JOBS.items()}


def main():
    parser = ArgumentParser(prog="python -m benchmarks", description="Time the service beside its peers.")
    parser.add_argument("jobs", nargs="*", metavar="job", help=f"by default all of: {', '.join(JOBS)}")
    names = parser.parse_args().jobs or list(JOBS)
    if unknown := set(names) - set(JOBS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    kernel = threadpool_info()[0].get("architecture")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "pyarrow", "fastapi"))
    print(f"{os.cpu_count()} cores, OpenBLAS kernel {kernel}, Python {platform.python_version()}, {libraries}\n")
    print(HEAD)
    missed = []
    with tempfile.TemporaryDirectory() as folder, Bench(Path(folder)) as bench:
        for name in names:
            for row in JOBS[name](bench):
                print(row, flush=True)
                missed += [row.job] if row.missed else []
    sys.exit(f"\nShort of the target: {'; '.join(missed)}" if missed else 0)


main()
