"""A folder that `transformers` loads."""

import safetensors.numpy

from shardmill import files
from shardmill.errors import ShardmillError
from shardmill.exporters.renaming import renamed, round_trip_keys
from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.models.checkpoints.model_folder import CONFIG, WEIGHTS
from shardmill.models.checkpoints.weight_names import HUGGING_FACE
from shardmill.models.families import family_named
from shardmill.tasks import registry


def write_hugging_face(checkpoint: Checkpoint, folder: str) -> None:
    spec, weights = checkpoint.spec, renamed(checkpoint, HUGGING_FACE)
    family, heads = family_named(spec.encoder.family), registry.task_named(spec.task).heads()
    stored = {
        f"{family.base_model_prefix}.{theirs}"
        if ours.startswith(heads.base_model_parts(family))
        else theirs: value
        for ours, (theirs, value) in weights.items()
    }
    config = {
        "architectures": [family.class_prefix + heads.hugging_face_head(spec, weights)],
        **family.hugging_face_config(spec.encoder),
        **(family.token_ids(checkpoint.tokenizer) if checkpoint.tokenizer else {}),
        **heads.hugging_face_config(spec),
        **round_trip_keys(checkpoint),
    }
    files.publish(files.join(folder, CONFIG), files.json_bytes(config))
    safetensors.numpy.save_file(stored, files.join(folder, WEIGHTS), {"format": "pt"})
    if tokenizer := checkpoint.tokenizer:
        contents = family.tokenizer_files(tokenizer, model_max_length=spec.encoder.max_length)
        for name, data in contents.items():
            files.publish(files.join(folder, name), data)


def write_sentence_transformers(checkpoint: Checkpoint, folder: str) -> None:
    spec = checkpoint.spec
    if not (companions := registry.task_named(spec.task).heads().companion_files(spec)):
        raise ShardmillError(
            f"{checkpoint.name} is a model for {spec.task}, and gives no embeddings for "
            "sentence-transformers. Pass --format=huggingface."
        )
    write_hugging_face(checkpoint, folder)
    for name, content in companions.items():
        files.publish(files.join(folder, name), files.json_bytes(content))
