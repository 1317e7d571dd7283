"""Runs the program in a fresh process that need not wait for TensorFlow's import.

The process is forked from a server that has imported the libraries, but has not used them.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

_GRAPPLER = "SHARDMILL_TEST_GRAPPLER"
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["shardmill.cli.main", "shardmill.training.train"])


def use_grappler(on):
    """Turns TensorFlow's graph optimizer on or off, here and in the processes started later."""
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not on})
    os.environ[_GRAPPLER] = str(on)


def trace_without_stacks():
    """TensorFlow notes the Python stack of each op for its messages: a sixth of a tiny run."""
    import tensorflow as tf
    from tensorflow.python.util import tf_stack

    stack = tf_stack.extract_stack()
    tf_stack.extract_stack = lambda *_, **__: stack
    tf.debugging.disable_traceback_filtering()


def _run(arguments, variables, streams):
    from shardmill.cli.main import main

    use_grappler(variables.get(_GRAPPLER) != "False")
    trace_without_stacks()
    os.environ.clear()
    os.environ.update(variables)
    for number in (1, 2):
        os.dup2(os.open(f"{streams}/{number}", os.O_WRONLY | os.O_CREAT), number)
    sys.exit(main(arguments))


class Forked:
    """Has the methods of `subprocess.Popen` that the tests use."""

    def __init__(self, arguments, variables):
        self._streams = tempfile.TemporaryDirectory()
        self._process = _CONTEXT.Process(
            target=_run, args=(arguments, variables, self._streams.name)
        )
        self._process.start()
        self.kill, self.terminate = self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def communicate(self, timeout=None):
        self._process.join(timeout)
        assert self.returncode is not None, "The process did not end in time."
        return tuple(Path(self._streams.name, name).read_text() for name in "12")
