"""A script that installs MongoDB from conda-forge: `installer.py SERIES RECEIPT`.

It installs into the receipt's folder. Progress goes to stderr, and the reason for a failure to stdout.
"""

import asyncio
import shutil
import sys
from pathlib import Path

import rattler
from filelock import FileLock
from rattler.install import InstallerReporter
from rich.console import Console
from rich.progress import Progress


class Bar(InstallerReporter):
    """Fills as the packages' bytes arrive, and as each package is put in place."""

    def __init__(self, progress: Progress, title: str) -> None:
        self._progress = progress
        self._task = progress.add_task(title, total=None)
        self._sizes: dict[str, int] = {}
        self._names: list[str] = []
        self._done: dict[str, int] = {}

    def expect(self, records: list[rattler.RepoDataRecord]) -> None:
        self._sizes = {record.name.normalized: record.size or 1 for record in records}
        # Unpacking follows the download, so the last step is kept for the very end.
        self._progress.update(self._task, total=sum(self._sizes.values()) + 1)

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        self._names.append(package_name)
        return len(self._names) - 1

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._reach(self._names[download_idx], progress)

    def on_populate_cache_complete(self, cache_entry: int) -> None:
        name = self._names[cache_entry]
        self._reach(name, self._sizes.get(name, 0))

    def on_transaction_complete(self) -> None:
        self._progress.update(self._task, total=1, completed=1)

    def _reach(self, name: str, size: int) -> None:
        self._done[name] = size
        self._progress.update(self._task, completed=sum(self._done.values()))


async def install(package: str, series: str, prefix: Path) -> str:
    """Install into `prefix`, and return the exact version."""
    with Progress(console=Console(stderr=True)) as progress:
        # Mypy takes the reporter's do-nothing defaults for abstract methods.
        bar = Bar(progress, f"Installing {package} {series} from conda-forge")  # type: ignore[abstract]
        records = await rattler.solve(
            ["conda-forge"], [f"{package.lower()} {series}.*"], virtual_packages=rattler.VirtualPackage.detect()
        )
        bar.expect(records)
        await rattler.install(records, prefix, show_progress=False, reporter=bar)
    return next(str(record.version) for record in records if record.name.normalized == package.lower())


def main(series: str, receipt: Path) -> None:
    prefix = receipt.parent
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if receipt.exists() and (prefix / "bin" / "mongod").exists():
            return  # Another process installed it while this one waited.
        shutil.rmtree(prefix, ignore_errors=True)
        draft = receipt.with_suffix(".new")
        draft.write_text(asyncio.run(install("MongoDB", series, prefix)))
        draft.replace(receipt)


if __name__ == "__main__":
    try:
        main(sys.argv[1], Path(sys.argv[2]))
    except (Exception, KeyboardInterrupt) as error:
        print(str(error) or type(error).__name__)
        sys.exit(1)
