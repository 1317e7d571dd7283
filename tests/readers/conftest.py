import collections
import dataclasses
import itertools

import pytest

import shardmill
from shardmill import files
from shardmill.builds.ledger import Attempt
from shardmill.dataset.folder import DatasetFolder
from shardmill.pipelines.read.corpus import scan
from shardmill.readers.corpora.corpus_files import CorpusFile
from shardmill.readers.corpora.detecting import reconcile_formats
from shardmill.readers.corpora.reading import in_sentences, read_filtered


@dataclasses.dataclass
class Found:
    """`remarks` has the lines of the drops and repairs, by reason."""

    documents: list = dataclasses.field(default_factory=list)
    lines: list = dataclasses.field(default_factory=list)
    remarks: dict = dataclasses.field(default_factory=lambda: collections.defaultdict(list))
    format: str = ""
    extents: int = dataclasses.field(default=0, compare=False)
    largest: int = dataclasses.field(default=0, compare=False)


@pytest.fixture
def read_corpus(tmp_path):
    """Scans and reads one file, as a build would."""

    def read_corpus(content, slice_bytes=1 << 20, name="default", **settings):
        path = tmp_path / "corpus.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        paths = {"source": {name: path}, "tokenizer": "unused", "output_dir": "unused"}
        config = shardmill.PretrainingConfig(**paths, **settings)
        (file,) = files.describe_splits({name: [str(path)]}, config.encoding)
        attempt = Attempt(DatasetFolder(str(tmp_path / "work")), 0)
        (entry,) = scan(config, attempt, ([file], {}))["files"]
        origin = CorpusFile.from_json(entry, file, attempt.folder.root)
        (origin,) = reconcile_formats([origin], config)
        found, before = Found(format=origin.format), 0
        for extent in origin.extents(slice_bytes):
            found.extents, lines = found.extents + 1, 0
            for read in read_filtered(extent, config):
                part = in_sentences(read, origin, config)
                found.largest = max(found.largest, len(part.sentences.data))
                texts = [line.strip() for line in part.sentences.strings()]
                found.documents += [texts[a:b] for a, b in itertools.pairwise(part.first_sentences)]
                found.lines += (before + part.lines + 1).tolist()
                for remark in (*part.dropped, *part.repaired):
                    found.remarks[remark.reason].append(before + remark.line + 1)
                lines = part.next_line
            before += lines
        return found

    return read_corpus
