"""Opens the folder of clean text that `prepare_corpus` writes."""

import dataclasses
from typing import Any

from shardmill import files
from shardmill.dataset.folder import MANIFEST
from shardmill.dataset.manifest import CORPUS, FORMAT_VERSION, Manifest
from shardmill.dataset.manifest_schema import CorpusManifest, invalid_key
from shardmill.dataset.reading import damaged_manifest, read_dropped
from shardmill.errors import require_version


@dataclasses.dataclass(frozen=True)
class Corpus:
    root: str
    manifest: Manifest

    @property
    def shards(self) -> list[dict[str, Any]]:
        """The manifest's entries for the shards of all splits."""
        return [shard for split in self.manifest["splits"].values() for shard in split["shards"]]

    def dropped(self) -> list[dict[str, Any]]:
        return read_dropped(self.root)


def read_corpus(location: str) -> Corpus | None:
    """Returns None unless the folder has the manifest of a corpus."""
    root = files.locate(location).removesuffix(f"/{MANIFEST}")
    path = files.join(root, MANIFEST)
    manifest = files.read_json(path) if files.size(path) else None
    if not (isinstance(manifest, dict) and manifest.get("task") == CORPUS):
        return None
    if isinstance(version := manifest.get("format_version"), int):
        require_version(version, FORMAT_VERSION, path)
    if flaw := invalid_key(manifest, CorpusManifest):
        raise damaged_manifest(root, f"its {flaw} is missing or wrong")
    return Corpus(root, manifest)
