"""The settings of `export`, `serve` and `load_model`."""

import dataclasses

from shardmill.config.inference import InferenceConfig, TrainedModelConfig
from shardmill.config.settings import setting
from shardmill.errors import ShardmillError


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportConfig(TrainedModelConfig):
    """Writes a model in a form that other programs load."""

    output_dir: str = setting(help="Folder for the exported model: local, s3:// or gs://.")
    format: str = setting(
        "saved_model",
        help="What to write: a SavedModel that takes raw text, a folder for transformers or "
        "sentence-transformers, an ONNX model, or a checkpoint for Google's TF1 code.",
        choices=("saved_model", "huggingface", "sentence_transformers", "onnx", "tf1"),
    )
    quantize: str = setting(
        "none",
        help="With int8, an ONNX model's weights take a quarter of the space. Its dev score is "
        "reported before and after.",
        choices=("none", "int8"),
    )
    data_dir: str | None = setting(
        None,
        help="The dataset on whose dev split --quantize scores the model. By default, the one that "
        "its run trained on.",
    )
    max_seq_length: int | None = setting(
        None,
        help="Maximum tokens that a SavedModel reads from a text. By default, the length used in "
        "training.",
        minimum=5,
    )
    overwrite: bool = setting(
        False, help="Write into a folder that holds files, replacing those of the same name."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_seq_length and self.format != "saved_model":
            raise ShardmillError("--max_seq_length is only for --format=saved_model. Leave it out.")
        if self.quantize != "none" and self.format != "onnx":
            raise ShardmillError(
                "--quantize is only for --format=onnx. Pass that format, or leave it out."
            )
        if self.data_dir and self.quantize == "none":
            raise ShardmillError("--data_dir is only for --quantize. Leave it out.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoadedModelConfig(InferenceConfig):
    """The settings of a model that stays in memory, for `load_model` and `serve`."""

    max_seq_length: int | None = setting(
        None,
        help="Maximum tokens in an example. By default, the length used in training.",
        minimum=5,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ServeConfig(LoadedModelConfig):
    """Serves predictions over HTTP, in TensorFlow Serving's request format."""

    host: str = setting(
        "127.0.0.1", help="The address to listen on. Whoever can reach it can use the model."
    )
    port: int = setting(
        8501, help="The port to listen on; 0 picks a free one.", minimum=0, maximum=65535
    )
    max_request_bytes: int = setting(
        1 << 20, help="Maximum size of a request's body. A larger one gets HTTP 413.", minimum=1
    )
    max_instances: int = setting(
        256, help="Maximum instances in a request. A request with more gets HTTP 413.", minimum=1
    )
    max_context_characters: int = setting(
        100_000,
        help="Maximum total characters in a request's contexts. A request with more gets HTTP 413.",
        minimum=1,
    )
    max_table_cells: int = setting(
        20_000,
        help="Maximum total cells in a request's tables. A request with more gets HTTP 413.",
        minimum=1,
    )
    max_pending_requests: int = setting(
        128, help="Maximum requests waiting for an answer. Further ones get HTTP 503.", minimum=1
    )
