"""Opens a dataset, and checks the manifest's keys for its task."""

from shardmill.dataset.manifest_schema import invalid_key
from shardmill.dataset.reading import Dataset, damaged_manifest, read_dataset
from shardmill.tasks import registry


def open_dataset(location: str) -> Dataset:
    dataset = read_dataset(location)
    for key, kind in registry.records_for(dataset.manifest).manifest_keys.items():
        if flaw := invalid_key(dataset.manifest.get(key), kind, key):
            raise damaged_manifest(dataset.root, f"its {flaw} is missing or wrong")
    return dataset
