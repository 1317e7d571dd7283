"""Generates a dataset's `README.md` and `croissant.json` from its manifest, and `job.yaml`."""

import html
import logging
import re
from collections.abc import Iterator

from shardmill import files
from shardmill.builds import outline
from shardmill.builds.croissant import croissant_of
from shardmill.config.job_files import job_file_for
from shardmill.config.settings import Config
from shardmill.dataset.folder import CARD, CROISSANT, JOB, SIGNATURE, DatasetFolder
from shardmill.dataset.manifest import CORPUS, PREDICTIONS, Manifest
from shardmill.errors import printable

_MARKUP = re.compile(r"[\\`*_\[\]|~$!:@#]")
_USAGE = """\
```python
import shardmill

dataset = shardmill.open_dataset(".")
example = dataset.records("{split}")[0]
```

`meta_data.json` has every count and setting. `shardmill inspect .` shows examples, and
`shardmill verify .` checks the files."""

_log = logging.getLogger(__name__)


def write_cards(folder: DatasetFolder, manifest: Manifest, replace: bool = True) -> None:
    """Writes both files, but never replaces one that shardmill did not generate.

    A clean corpus gets none, so that its folder can be another command's input.
    """
    if manifest["task"] in (CORPUS, PREDICTIONS):
        return
    for name, make in ((CARD, _card), (CROISSANT, lambda m: files.json_bytes(croissant_of(m)))):
        if not files.exists(folder.path(name)) or (replace and folder.is_generated(name)):
            folder.publish(name, make(manifest))
        elif replace:
            _log.info("%s is not shardmill's, and is left as it is.", folder.path(name))


def write_job_file(folder: DatasetFolder, command: str, config: Config, replace: bool) -> None:
    """Writes the file that rebuilds the dataset, unless the user has a file of that name there."""
    if not files.exists(folder.path(JOB)) or (replace and folder.is_generated(JOB)):
        folder.publish(JOB, job_file_for(command, config))


def _card(manifest: Manifest) -> bytes:
    return ("\n\n".join(_paragraphs(manifest)) + "\n").encode()


def _paragraphs(manifest: Manifest) -> Iterator[str]:
    yield f"<!-- {SIGNATURE}. Remove this line to keep your own changes. -->"
    yield f"# {_escape(outline.title_of(manifest))}"
    compressed = ", compressed with gzip" * (manifest["compression"] == "gzip")
    yield f"`tf.train.Example` records in TFRecord shards{compressed}."
    yield f"{_escape(outline.describe_records(manifest))}."
    yield _table(outline.counts_table(manifest, manifest["splits"]))
    if sources := outline.sources_table(manifest):
        yield _table(sources)
    split, entry = next(iter(manifest["splits"].items()))
    yield f"Features: {', '.join(f'`{name}`' for name in entry['features'])}."
    yield from (f"Warning: {_escape(warning)}" for warning in manifest["warnings"])
    yield _USAGE.format(split=split)


def _table(table: outline.TextTable) -> str:
    rows = [[_escape(cell.strip()) for cell in row] for row in table]
    rows.insert(1, ["---", *["--:"] * (len(rows[0]) - 1)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _escape(text: str) -> str:
    """Escapes Markdown and HTML, so that labels and file names are shown literally."""
    kept_words = re.compile(r"(?<=[^\W_])_(?=[^\W_])|: ")
    text = printable(text)

    def escaped(mark: re.Match[str]) -> str:
        return mark[0] if kept_words.match(text, mark.start()) else f"\\{mark[0]}"

    return html.escape(_MARKUP.sub(escaped, text), quote=False)
