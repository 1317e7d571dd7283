"""`python -m benchmarks.dumps --data=FOLDER`: from a crawl or a Wikipedia dump to clean text.

Our times are those of the whole command, start-up included. A peer's start-up is left out.
datatrove reads the sample only once, since spaCy would remember the words of a repeated one.
"""

import bz2
import gzip
import itertools
import random
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.measuring import SHARDMILL, Cost, machine, measure, parser_for

MB = 1_000_000
QUALITY = "--quality=gopher,c4,fineweb"
CLEANING = (QUALITY, "--keep_languages=en,ru,zh,de,es,ja", "--redact=email,ip")


class Inputs:
    """Makes large files from the real samples, whose records they repeat."""

    def __init__(self, data: Path, home: Path) -> None:
        crawl = gzip.decompress((data / "crawl" / "CC-MAIN-2026-12.warc.wet.gz").read_bytes())
        self._records = [b"WARC/1.0\r\n" + one for one in crawl.split(b"WARC/1.0\r\n")[2:]]
        self._packed = [gzip.compress(record) for record in self._records]
        dump = bz2.decompress((data / "wikipedia" / "enwiki-pages-articles.xml.bz2").read_bytes())
        start, end = dump.index(b"  <page>"), dump.rindex(b"</mediawiki>")
        self._dump = dump[:start], dump[start:end], dump[end:]
        self._streams = [bz2.compress(part) for part in self._dump]
        self._home, self._counter = home, itertools.count()

    def crawl(self, copies: int, files: int = 1, records: int | None = None) -> tuple[Path, float]:
        """Returns a folder of WET files, each in an order of its own, and their unpacked MB."""
        (folder := self._home / f"crawl{next(self._counter)}").mkdir()
        for number in range(files):
            packed = self._packed[:records] * copies
            random.Random(number).shuffle(packed)
            (folder / f"{number:02d}.warc.wet.gz").write_bytes(b"".join(packed))
        return folder, files * copies * sum(map(len, self._records[:records])) / MB

    def dump(self, copies: int) -> tuple[Path, float]:
        """Returns a multistream dump, and its unpacked MB."""
        path, (head, pages, tail) = self._home / f"{copies}.xml.bz2", self._streams
        path.write_bytes(head + pages * copies + tail)
        return path, copies * len(self._dump[1]) / MB


def into(output: Path, command: Sequence[object]) -> Cost:
    shutil.rmtree(output, ignore_errors=True)
    return measure(command)


def prepare_corpus(source: Path, output: Path, *flags: str) -> Cost:
    paths = (f"--input_file={source}", f"--output_dir={output}", "--output_format=jsonl")
    return into(output, [*SHARDMILL, "prepare_corpus", *paths, *flags])


def compare(
    title: str,
    ours: Callable[[Path], Cost],
    theirs: Callable[[Path, Path], float],
    inputs: Sequence[tuple[Path, float]],
    repeats: int,
) -> None:
    """`inputs` has a tiny one, the peer's, and ours. `theirs` takes the first two of them."""
    (tiny, _), (small, small_mb), (large, large_mb) = inputs
    ours(small)  # Compiles.
    runs = [(ours(large).cpu_seconds, theirs(tiny, small)) for _ in range(repeats)]
    own, peer = (statistics.median(seconds) for seconds in zip(*runs, strict=True))
    own, peer = large_mb / own, small_mb / peer
    ratios = ", ".join(f"{large_mb / a / (small_mb / b):.1f}" for a, b in runs)
    print(f"{title}: {own:.1f} MB per CPU-second on {large_mb:.0f} MB, against {peer:.3f} on")
    print(f"  {small_mb:.1f} MB: {own / peer:.1f} times as fast (each turn: {ratios})", flush=True)


def memory(inputs: Inputs, output: Path) -> None:
    for title, make, copies, flags in (
        ("WET", inputs.crawl, 200, CLEANING),
        ("Wikipedia", inputs.dump, 30, ()),
    ):
        for path, size in (make(copies), make(10 * copies)):
            peak = prepare_corpus(path, output, "--num_workers=2", *flags).peak_mb
            print(
                f"{title}, {size:,.0f} MB: the largest process peaks at {peak:.0f} MB", flush=True
            )


def cache(inputs: Inputs, home: Path, tokenizer: str, copies: int) -> None:
    folder, size = inputs.crawl(copies, files=11)
    output, kept = home / "out", home / "cache"
    for masking in ("dynamic", "static"):
        shutil.rmtree(kept, ignore_errors=True)
        command = [*SHARDMILL, "prepare_pretraining", *CLEANING, f"--tokenizer={tokenizer}"]
        command += [f"--masking={masking}", f"--output_dir={output}"]
        ten, eleven, cached = (
            f"--input_file={folder}/0*",
            f"--input_file={folder}",
            f"--cache_dir={kept}",
        )
        into(output, [*command, f"--input_file={inputs.crawl(1)[0]}"])  # Compiles.
        plain, first, more = (
            into(output, [*command, *flags]).cpu_seconds
            for flags in ([ten], [ten, cached], [eleven, cached])
        )
        stored = sum(path.stat().st_size for path in kept.rglob("*") if path.is_file()) / MB
        print(f"{masking}, {size * 10 / 11:,.0f} MB: {plain:.1f} CPU-seconds without a cache, and")
        print(f"  {first:.1f} with one. A tenth more: {more:.1f}, or {more / first:.2f} of that.")
        print(f"  The cache has {stored:,.0f} MB.", flush=True)


def main() -> None:
    parser = parser_for(__doc__, ("wet", "wikipedia", "memory", "cache"))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tokenizer", default="FacebookAI/xlm-roberta-base")
    parser.add_argument("--peers", default=sys.executable, help="a Python that has the peers")
    arguments = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        inputs, output = Inputs(arguments.data, home), home / "out"
        datatrove = (arguments.peers, "-P", Path(__file__).with_name("datatrove_crawl.py"))
        extractor = (
            arguments.peers,
            "-m",
            "wikiextractor.WikiExtractor",
            "--no-templates",
            "--json",
        )

        def extract(path: Path) -> Cost:
            return into(output, [*extractor, "--processes=1", "-q", "-o", output, path])

        if "wet" in arguments.only:
            compare(
                "WET with three presets, against datatrove",
                lambda path: prepare_corpus(path, output, QUALITY),
                lambda *paths: float(into(output, [*datatrove, *paths, output]).output.split()[-1]),
                (inputs.crawl(1, records=3), inputs.crawl(1), inputs.crawl(100, files=10)),
                arguments.repeats,
            )
        if "wikipedia" in arguments.only:
            compare(
                "Wikipedia from bzip2, against WikiExtractor",
                lambda path: prepare_corpus(path, output),
                lambda tiny, path: extract(path).net_of(extract(tiny)).cpu_seconds,
                (inputs.dump(0), inputs.dump(8), inputs.dump(160)),
                arguments.repeats,
            )
        if "memory" in arguments.only:
            memory(inputs, output)
        for copies in (30, 150) if "cache" in arguments.only else ():
            cache(inputs, home, arguments.tokenizer, copies)


if __name__ == "__main__":
    main()
