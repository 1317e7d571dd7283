"""Strikes a build at one of its changes to the output folder, in whichever process makes that.

Python imports this at start-up when its folder is on PYTHONPATH. Every change is logged as two
lines, before and after it; `FAULT` gives the folder, the log, the line to strike at and the blow.
"""

import errno
import fcntl
import json
import os
import signal
import time

folder, log, moment, blow = json.loads(os.environ["FAULT"])
driver = int(os.environ.setdefault("FAULT_DRIVER", str(os.getpid())))
if driver == os.getpid():  # A shell starts its background jobs deaf to Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def note(what):
    with open(log, "a+") as lines:
        fcntl.flock(lines, fcntl.LOCK_EX)
        lines.write(f"{what}\n")
        lines.seek(0)
        due = len(lines.readlines()) == moment
    if not due:
        return
    if blow == "full disk":
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if blow == "Ctrl-C":
        os.killpg(driver, signal.SIGINT)
    else:
        os.kill(driver if blow == "driver killed" else os.getpid(), signal.SIGKILL)
    time.sleep(1)


def watched(function, removes):
    def wrapped(*arguments, **options):
        path = os.fspath(arguments[-1])
        if options.get("dir_fd") is not None:
            path = os.path.join(os.readlink(f"/proc/self/fd/{options['dir_fd']}"), path)
        if not path.startswith(folder) or (removes and not os.path.exists(path)):
            return function(*arguments, **options)
        what = f"{'remove' if removes else 'publish'} {os.path.relpath(path, folder)}"
        note(f"before {what}")
        function(*arguments, **options)
        return note(f"after {what}")

    return wrapped


os.replace = watched(os.replace, removes=False)
os.remove = os.unlink = watched(os.unlink, removes=True)
