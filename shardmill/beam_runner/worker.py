"""The main program of a local worker process."""

import contextlib
import fcntl
import gc
import logging
import os
import shutil
import threading

from apache_beam.runners.worker import sdk_worker_main

from shardmill.beam_runner.mailbox import DRIVER_LOCK, MAILBOX
from shardmill.garbage_collection import collecting_rarely
from shardmill.process import keep_batch_memory


def _serve() -> None:
    """Runs Beam's SDK worker until the driver finishes, fails or dies."""

    def exit_with_driver() -> None:
        mailbox = os.environ[MAILBOX]
        with contextlib.suppress(OSError), open(os.path.join(mailbox, DRIVER_LOCK)) as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_SH)
            shutil.rmtree(mailbox)
        os._exit(0)

    threading.Thread(target=exit_with_driver, daemon=True).start()
    keep_batch_memory()
    gc.freeze()  # The libraries' objects are never freed, so the collector can skip them.
    logging.disable()  # Failures reach the driver as exceptions, but Beam would print them too.
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stderr(nowhere), collecting_rarely():
        sdk_worker_main.main([])
    os._exit(0)  # All output is written, and a clean shutdown would only take time.


if __name__ == "__main__":
    _serve()
