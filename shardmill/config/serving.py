"""The settings of `export`, `serve` and `load_model`."""

import dataclasses

from shardmill.config.settings import Config, setting
from shardmill.config.training import InferenceConfig, model_config_setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportConfig(Config):
    """Writes a model in a form that other programs load."""

    model_dir: str = setting(help="A run, its model folder, or a Hugging Face name or folder.")
    output_dir: str = setting(help="Folder for the exported model: local, s3:// or gs://.")
    format: str = setting(
        "saved_model",
        help="A SavedModel that takes raw text, a folder for transformers, or a checkpoint for "
        "Google's TF1 code.",
        choices=("saved_model", "huggingface", "tf1"),
    )
    model_config: str | None = model_config_setting()
    max_seq_length: int | None = setting(
        None,
        help="Tokens that a SavedModel reads of a text. By default, as in training.",
        minimum=5,
    )
    overwrite: bool = setting(False, help="Write beside other files, replacing those of one name.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelConfig(InferenceConfig):
    """How a loaded model answers instances."""

    max_seq_length: int | None = setting(
        None, help="Tokens in an example. By default, as in training.", minimum=5
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ServeConfig(ModelConfig):
    """Answers requests over HTTP, in TensorFlow Serving's form."""

    host: str = setting(
        "127.0.0.1", help="The address to listen on. Whoever can reach it can use the model."
    )
    port: int = setting(8501, help="The port; 0 for any free one.", minimum=0, maximum=65535)
    max_request_bytes: int = setting(1 << 20, help="A larger body gets 413.", minimum=1)
    max_instances: int = setting(256, help="So does one with more instances.", minimum=1)
    max_context_characters: int = setting(
        100_000, help="So does one whose contexts have more, together.", minimum=1
    )
    max_table_cells: int = setting(20_000, help="Or whose tables have more cells.", minimum=1)
    max_pending_requests: int = setting(
        128, help="While so many are unanswered, further ones get 503.", minimum=1
    )
