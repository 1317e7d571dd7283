"""Passes the encodings that workers detect to the driver, whose log the user sees."""

import contextlib
from collections.abc import Iterator

from shardmill import files, text_encoding
from shardmill.builds.ledger import Ledger
from shardmill.dataset.folder import WORK

_FOLDER = f"{WORK}/encodings"


@contextlib.contextmanager
def saving_encodings(ledger: Ledger, name: str) -> Iterator[None]:
    """Saves any encodings detected inside the `with` block to the working file `name`."""
    with text_encoding.collecting_encodings() as codecs:
        yield
    if codecs:
        ledger.publish(f"{_FOLDER}/{name}", files.json_bytes(codecs))


def report_encodings(ledger: Ledger) -> None:
    folder, codecs = ledger.folder.path(_FOLDER), dict[str, str]()
    for name in files.list_folder(folder):
        codecs |= files.read_json(files.join(folder, name)) or {}
    text_encoding.report_detected(codecs)
