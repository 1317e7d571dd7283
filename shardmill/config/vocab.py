"""The settings of `train_vocab`."""

import dataclasses

from shardmill.config.settings import Config, Names, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class VocabConfig(Config):
    """Trains a SentencePiece model on a sample of a corpus."""

    input_file: Names = setting(help="Comma-separated globs of text files.", recorded=False)
    output_dir: str = setting(help="Folder for the model; pass it as --tokenizer.", recorded=False)
    vocab_size: int = setting(30000, help="Pieces, the five special ones included.", minimum=8)
    do_lower_case: bool = setting(True, help="Lower-case the text.")
    strip_accents: bool = setting(
        False, help="Remove combining marks. This damages Hindi, Thai, Japanese and many others."
    )
    character_coverage: float = setting(
        0.99995, help="Share of the sample's characters that get a piece.", minimum=0.98, maximum=1
    )
    sample_mb: float = setting(
        50.0, help="Megabytes of text to train on, drawn from the whole corpus.", minimum=0.01
    )
    random_seed: int = setting(12345, help="Seed of the sample.")
    overwrite: bool = setting(
        False, help="Write into a folder that already holds files.", recorded=False
    )
