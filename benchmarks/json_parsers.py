"""`python -m benchmarks.json_parsers FILE...`: JSON parsers' speed, and what they read otherwise.

Each file has a JSON value on each line. Parsers that are not installed are left out:
`pip install jiter orjson python-rapidjson ujson`.
"""

import argparse
import importlib.util
import json
import pkgutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shardmill.readers.json_objects import parse_json

Parser = Callable[[bytes], Any]

_LIBRARIES = "msgspec.json:decode orjson:loads jiter:from_json rapidjson:loads ujson:loads"
_AWKWARD = {
    "NaN": b"[NaN]",
    "a raw tab": b'["a\tb"]',
    "a lone surrogate": b'["\\ud83d"]',
    "a long integer": b"[123456789012345678901234567890]",
    "a malformed number": b"[01]",
    "the line of a fault": b"[\n1,\n?]",
}
_ROUNDS = 30
_decode = json.JSONDecoder(strict=False).decode


def outcome(parse: Parser, source: bytes) -> str:
    try:
        return repr(parse(source))
    except ValueError as error:
        return f"refused at line {getattr(error, 'lineno', None)}"


def cpu_seconds(parse: Parser, lines: list[bytes]) -> float:
    start = time.process_time()
    for line in lines:
        parse(line)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parsers: dict[str, Parser] = {"ours": parse_json, "json": lambda data: _decode(data.decode())}
    for name in _LIBRARIES.split():
        if importlib.util.find_spec(module := name.partition(":")[0]):
            parsers[module] = pkgutil.resolve_name(name)
    for path in parser.parse_args().files:
        lines = path.read_bytes().splitlines()
        rounds = [[cpu_seconds(one, lines) for one in parsers.values()] for _ in range(_ROUNDS)]
        speeds = (path.stat().st_size / 1e6 / min(own) for own in zip(*rounds, strict=True))
        listed = ", ".join(f"{n} {speed:.0f}" for n, speed in zip(parsers, speeds, strict=True))
        print(f"{path.name}, MB per CPU-second: {listed}")
    for name, parse in parsers.items():
        differing = [
            case
            for case, source in _AWKWARD.items()
            if outcome(parse, source) != outcome(parsers["json"], source)
        ]
        print(f"{name} differs from json in: {', '.join(differing) or 'nothing'}")


if __name__ == "__main__":
    main()
