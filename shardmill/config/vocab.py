"""The settings of `train_vocab`."""

import dataclasses

from shardmill.config.mixing import MixingConfig
from shardmill.config.settings import setting
from shardmill.errors import ShardmillError

REPORT_FILE = "vocab_report.json"


@dataclasses.dataclass(frozen=True, kw_only=True)
class VocabConfig(MixingConfig):
    """Trains a SentencePiece, WordPiece or byte-level BPE vocabulary on a sample of a corpus."""

    output_dir: str = setting(help="Folder for the model; pass it as --tokenizer.", recorded=False)
    vocab_size: int = setting(
        30000, help="Size of the vocabulary, including the five special tokens.", minimum=8
    )
    model_type: str = setting(
        "unigram",
        help="Kind of vocabulary: SentencePiece's unigram or bpe, BERT's wordpiece, or the "
        "byte_bpe of RoBERTa and GPT-2.",
        choices=("unigram", "bpe", "wordpiece", "byte_bpe"),
    )
    byte_fallback: bool = setting(
        False,
        help="Encode unknown characters as bytes. This takes up 256 pieces, and is only for "
        "SentencePiece.",
    )
    do_lower_case: bool = setting(True, help="Lower-case the text.")
    strip_accents: bool = setting(
        False, help="Remove combining marks. This damages Hindi, Thai, Japanese and many others."
    )
    character_coverage: float = setting(
        0.99995, help="Share of the sample's characters that get a piece.", minimum=0.98, maximum=1
    )
    sample_mb: float = setting(
        50.0, help="Megabytes of text to train on, sampled from the whole corpus.", minimum=0.01
    )
    random_seed: int = setting(12345, help="Seed for sampling the corpus.")
    overwrite: bool = setting(
        False, help="Write into a folder that already holds files.", recorded=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.byte_fallback and self.model_type in ("wordpiece", "byte_bpe"):
            kind = "WordPiece" if self.model_type == "wordpiece" else "Byte-level BPE"
            raise ShardmillError(
                f"{kind} has no --byte_fallback. Leave it out, or choose another --model_type."
            )

    def warnings(self) -> list[str]:
        ways_out = {
            "dedup_lines": "Run prepare_corpus with it first",
            "dedup_paragraphs": "Run prepare_corpus with it first",
            "split_by_language": "Write each language with prepare_corpus --keep_languages, and "
            "give each folder as a --source",
        }
        return super().warnings() + [
            f"--{flag} has no effect on train_vocab. {way_out}."
            for flag, way_out in ways_out.items()
            if getattr(self, flag)
        ]
