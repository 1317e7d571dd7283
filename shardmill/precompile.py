"""Compiles the loops of the usual jobs ahead of time: `python -m shardmill.precompile`.

Building a wheel runs this, so that the first job need not wait. `signatures.txt` lists each
function that those jobs call, with the types of its arguments. Any other is compiled at first use.
"""

import argparse
import pkgutil
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from numba import types

from shardmill.cores import usable_cores
from shardmill.jit_cache import PRECOMPILED

SIGNATURES = Path(__file__).with_name("signatures.txt")
_MAX_PROCESSES = 8


def compile_line(line: str) -> Path | None:
    """Compiles one signature unless it is cached, and returns the file that holds it."""
    name, _, listed = line.partition(" ")
    function = pkgutil.resolve_name(name)
    arguments = eval(listed, vars(types) | {"resolve": pkgutil.resolve_name})
    function.compile(arguments)
    return function.cache.find(arguments, function.targetctx.codegen())  # type: ignore[no-any-return]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ship", action="store_true", help="copy the results into the package")
    ships, lines = parser.parse_args().ship, SIGNATURES.read_text().splitlines()
    with ProcessPoolExecutor(min(usable_cores(), _MAX_PROCESSES)) as pool:
        for path in pool.map(compile_line, lines, chunksize=4):
            if ships and path and path.parent != PRECOMPILED:
                PRECOMPILED.mkdir(exist_ok=True)
                shutil.copy(path, PRECOMPILED)


if __name__ == "__main__":
    main()
