"""Install the newest Python of conda-forge in a folder, since Debian's own is years older."""

import asyncio
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def main(folder: Path) -> None:
    """Solve for Python alone, and install it in `folder`."""
    records = await solve(["conda-forge"], ["python"], virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]).resolve()))
