"""Programs from conda-forge that these tests need, installed once beside MongoDB."""

import asyncio
import os
import shutil
import subprocess
import sys

from filelock import FileLock
from platformdirs import user_cache_path


def install(package):
    """The folder that the package is installed in."""
    prefix = user_cache_path("jobqueue") / package
    receipt = prefix / "installed"
    with FileLock(f"{prefix}.lock"):
        if not receipt.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            # The solver's threads and event loop stay out of pytest's process.
            subprocess.run([sys.executable, "-P", __file__, package, prefix], check=True)
            receipt.touch()
    return prefix


async def _download(package, prefix):
    import rattler

    records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(_download(*sys.argv[1:]))
    os._exit(0)  # The solver's threads can crash an interpreter that is shutting down.
