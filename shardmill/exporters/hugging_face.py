"""A folder that `transformers` loads."""

import safetensors.numpy

from shardmill import files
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
        if ours.startswith(family.base_model_parts)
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
        contents = family.tokenizer_files(tokenizer, model_max_length=spec.max_seq_length)
        for name, data in contents.items():
            files.publish(files.join(folder, name), data)
