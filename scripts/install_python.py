"""Installs a series of Python from conda-forge: `install_python.py 3.14 FOLDER`."""

import asyncio
import sys
from pathlib import Path

from jobqueue.local.installer import install

series, folder = sys.argv[1:]
asyncio.run(install("Python", series, Path(folder).absolute()))
