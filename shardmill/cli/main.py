"""The `shardmill` program: picks the command, prints any error, and sets the exit status."""

import atexit
import contextlib
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence

from shardmill.cli import flags
from shardmill.cli.commands import all_commands
from shardmill.cli.help import command_help, overview
from shardmill.cli.old.parsing import run_script, script_help
from shardmill.cli.old.scripts import SCRIPTS
from shardmill.config.prepare import RunOptions
from shardmill.errors import Interrupted, ShardmillError, printable
from shardmill.process import keep_batch_memory, limit_to_core_beam, tune_process
from shardmill.version import VERSION

_HELP = {"-h", "-help", "--help", "--helpfull", "--helpshort"}
_INTERRUPTED = "Interrupted. Run the same command again to finish."


def main(arguments: Sequence[str] | None = None) -> int:
    # A non-ASCII label must not fail a job in an ASCII locale.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    tune_process()
    atexit.register(gc.freeze)  # Skips a last garbage collection over all libraries' objects.
    try:
        with _logging_to_stderr():
            _dispatch(list(sys.argv[1:] if arguments is None else arguments), arguments is None)
    except ShardmillError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # For example, after `| head`. Python would report it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        return 128 + stop.signal
    except KeyboardInterrupt:
        print(_INTERRUPTED, file=sys.stderr)
        return 128 + signal.SIGINT
    return 0


def __getattr__(name: str) -> Callable[[], int]:
    """Offers each `prepare_*` command as a program of its own, for `[project.scripts]`."""
    if not name.startswith("prepare_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def program() -> int:
        sys.argv.insert(1, name)
        return main()

    return program


def _dispatch(arguments: list[str], is_program: bool) -> None:
    """If this `is_program`, the process does nothing after this one command."""
    name = arguments[0] if arguments else "--help"
    if name in _HELP or name == "help":
        print(overview())
    elif name == "--version":
        print(f"shardmill {VERSION}")
    elif (script := name.removesuffix(".py")) in SCRIPTS and _HELP.intersection(arguments):
        print(script_help(script))
    elif script in SCRIPTS:
        run_script(script, arguments[1:])
    elif name not in all_commands():
        raise ShardmillError(
            f"There is no command {name!r}.{flags.suggestion(name, [*all_commands(), *SCRIPTS])} "
            "See `shardmill --help`."
        )
    elif _HELP.intersection(arguments):
        print(command_help(all_commands()[name]))
    else:
        configs = flags.parse(command := all_commands()[name], arguments[1:])
        if is_program and isinstance(options := configs[-1], RunOptions):
            _prepare_process(configs[0], options)
        command.run(*configs)


def _prepare_process(config: object, options: RunOptions) -> None:
    """Sets this process up for a build, and for nothing else."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Otherwise a thread spins on each core.
    keep_batch_memory()
    signal.signal(signal.SIGTERM, _interrupt)
    is_built_in = type(config).__module__.startswith("shardmill.")
    if is_built_in and options.runner == RunOptions.runner and not options.beam_args:
        limit_to_core_beam()


def _interrupt(number: int, _: object) -> None:
    """Stops a build as Ctrl-C does, so that it releases its lock. A second signal kills it."""
    signal.signal(number, signal.SIG_DFL)
    raise Interrupted(_INTERRUPTED, number)


class _StderrHandler(logging.Handler):
    """A log handler that prints each distinct message once, to standard error."""

    def __init__(self) -> None:
        super().__init__()
        self._printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        line = prefix + printable(record.getMessage())
        if line not in self._printed or getattr(record, "may_repeat", False):
            self._printed.add(line)
            print(line, file=sys.stderr)


@contextlib.contextmanager
def _logging_to_stderr() -> Iterator[None]:
    if not logging.getLogger().handlers:
        # Other libraries' logs are noise here, and some come as late as the interpreter's exit.
        logging.getLogger().addHandler(logging.NullHandler())
    logger, handler = logging.getLogger("shardmill"), _StderrHandler()
    level, propagated = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagated
