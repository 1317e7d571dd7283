"""Prints a summary of a newly trained vocabulary."""

from rich import box, filesize
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shardmill import files
from shardmill.config.vocab import REPORT_FILE, VocabConfig
from shardmill.errors import printable
from shardmill.tokenization.base import Tokenizer

_TITLES = {
    "unigram": "SentencePiece",
    "bpe": "SentencePiece BPE",
    "wordpiece": "WordPiece",
    "byte_bpe": "Byte-level BPE",
}


def print_vocabulary(tokenizer: Tokenizer, config: VocabConfig, console: Console) -> None:
    title = (
        f"{_TITLES[config.model_type]} model in {config.output_dir}: {tokenizer.vocab_size:,} "
        f"pieces, {'lower-cased' if tokenizer.do_lower_case else 'cased'}, "
        f"accents {'stripped' if tokenizer.strip_accents else 'kept'}. "
        "Pass that folder as --tokenizer."
    )
    console.print(Text(printable(title)), soft_wrap=True)
    table = Table("source", box=box.SIMPLE_HEAD)
    for name in ("sampled", "share", "tokens per word", "unknown"):
        table.add_column(name, justify="right", no_wrap=True)
    report = files.read_json(files.join(files.locate(config.output_dir), REPORT_FILE))
    for name, source in report["sources"].items():
        table.add_row(
            Text(name),
            filesize.decimal(source["sampled_bytes"]),
            f"{source['sampled_share']:.1%}",
            f"{source['tokens_per_word']:.2f}",
            f"{source['unknown_rate']:.3%}",
        )
    console.print(table)
