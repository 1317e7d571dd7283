"""Describes a dataset in Croissant 1.1, MLCommons' format for catalogues of datasets."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

from shardmill import files
from shardmill.builds import outline
from shardmill.dataset.folder import MANIFEST, SIGNATURE
from shardmill.dataset.manifest import Manifest

_TYPES = {"int64": "cr:Int64", "float32": "cr:Float32", "string": "sc:Text"}
_TERMS = (
    "arrayShape citeAs column containedIn equivalentProperty extract field fileObject "
    "fileProperty fileSet format includes isArray isLiveDataset jsonPath key md5 parentField path "
    "recordSet references regex repeated replace samplingRate separator source subField transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: {"@id": f"cr:{term}", "@type": "@json"} for term in ("data", "examples")},
    **{term: {"@container": "@language"} for term in ("name", "description")},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}


def croissant_of(manifest: Manifest) -> dict[str, Any]:
    """Returns the Croissant metadata. It omits licence, creator and date, which we cannot know."""
    digest, splits = hashlib.sha256(files.json_bytes(manifest)).hexdigest(), manifest["splits"]
    described = {
        "@type": "cr:FileObject",
        "@id": MANIFEST,
        "name": MANIFEST,
        "description": "Every count and setting, and each shard's size and checksum.",
        "contentUrl": MANIFEST,
        "encodingFormat": "application/json",
        "sha256": digest,
    }
    return {
        "creditText": SIGNATURE,
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.1",
        "name": f"{manifest['task']}-{digest[:12]}",
        "description": f"{outline.title_of(manifest)}. {outline.describe_records(manifest)}.",
        "distribution": [described, *(_shards(name, manifest["compression"]) for name in splits)],
        "recordSet": [*(_records(*split) for split in splits.items()), *_names(manifest)],
    }


def _shards(split: str, compression: str) -> dict[str, Any]:
    return {
        "@type": "cr:FileSet",
        "@id": f"{split}-shards",
        "name": f"{split}-shards",
        "description": f"TFRecord files of tf.train.Example messages. Compression: {compression}.",
        "encodingFormat": "application/x-tfrecord",
        "includes": f"{split}-*-of-*.tfrecord",
    }


def _records(split: str, entry: Mapping[str, Any]) -> dict[str, Any]:
    fields = [
        _field(split, name, _TYPES[form["dtype"]])
        | ({"isArray": True, "arrayShape": _shape(form)} if form["shape"] else {})
        | {"source": {"fileSet": {"@id": f"{split}-shards"}, "extract": {"column": name}}}
        for name, form in entry["features"].items()
    ]
    description = f"{entry['examples']} examples, from {entry['inputs_read']} inputs."
    return _record_set(split) | {"description": description, "field": fields}


def _shape(feature: Mapping[str, Any]) -> str:
    return str(feature["shape"])[1:-1] if feature.get("padded", True) else "-1"


def _names(manifest: Manifest) -> Iterator[dict[str, Any]]:
    for key in ("labels", "sources"):
        if names := manifest.get(key):
            yield _record_set(key) | {
                "dataType": "sc:Enumeration",
                "key": {"@id": f"{key}/id"},
                "field": [_field(key, "id", "sc:Integer"), _field(key, "name", "sc:Text")],
                "data": [{f"{key}/id": n, f"{key}/name": name} for n, name in enumerate(names)],
            }


def _record_set(name: str) -> dict[str, Any]:
    return {"@type": "cr:RecordSet", "@id": name, "name": name}


def _field(parent: str, name: str, kind: str) -> dict[str, Any]:
    return {"@type": "cr:Field", "@id": f"{parent}/{name}", "name": name, "dataType": kind}
