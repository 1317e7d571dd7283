"""Runs the config files in examples/recipes, in the current folder."""

import json
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def config_path(name: str) -> Path:
    return EXAMPLES / "recipes" / f"{name}.yaml"


def output_of(module: str, *arguments: object) -> str:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def run(name: str, **flags: object) -> str:
    """Runs a config file with the command that its first line names."""
    path = config_path(name)
    command = path.read_text().partition("\n")[0].removeprefix("# shardmill ")
    given = (f"--{flag}={value}" for flag, value in flags.items())
    return output_of("shardmill", command, f"--config={path}", *given)


def scores_of(name: str, **flags: object) -> dict[str, float]:
    return dict(json.loads(run(name, **flags)))


def trained(name: str, seed: int, **flags: object) -> dict[str, float]:
    return scores_of(name, random_seed=seed, overwrite=True, **flags)
