"""Runs a command, or one for each line of its input, as if only JAX were installed.

Keras keeps one backend for the life of a process, and the tests' own process has TensorFlow's.
"""

import contextlib
import io
import json
import sys
import traceback

sys.modules.update(dict.fromkeys(("tensorflow", "tensorflow_text", "apache_beam")))

from shardmill.cli.main import main  # noqa: E402

if sys.argv[1:]:
    sys.exit(main())
for line in sys.stdin:
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main(json.loads(line))
        except Exception:
            traceback.print_exc()
            status = 70
    print(json.dumps([status, out.getvalue(), err.getvalue()]), flush=True)
