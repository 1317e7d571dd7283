"""The settings that clean a corpus. All of them are off by default."""

import dataclasses

from shardmill.config.inputs import InputConfig
from shardmill.config.quality import PRESETS, thresholds_of
from shardmill.config.settings import Names, items_of, setting
from shardmill.errors import ShardmillError

DEFAULT_LANGUAGE_SCORE = 0.65
_LISTS = ("block_urls", "keep_languages", "quality_thresholds", "decontaminate", "filter")


@dataclasses.dataclass(frozen=True, kw_only=True)
class CleaningConfig(InputConfig):
    unwrap: bool = setting(
        False,
        recorded_if_given=True,
        help="Join the lines of each paragraph of hard-wrapped text into one line.",
    )
    block_urls: Names | None = setting(
        None,
        recorded=False,  # A build records the files' digests instead.
        help="Files that list a domain or the start of a URL on each line. Documents from those "
        "addresses are dropped.",
    )
    keep_languages: Names | None = setting(
        None,
        recorded_if_given=True,
        help="Identify each document's language, and keep only these, such as hi,mr. Use ISO 639-1 "
        "codes where there are any.",
    )
    min_language_score: float | None = setting(
        None,
        recorded_if_given=True,
        help="Identify each document's language, and drop it if less than this fraction of its "
        "text is in that language. "
        f"With --keep_languages, the default is {DEFAULT_LANGUAGE_SCORE}.",
        minimum=0,
        maximum=1,
    )
    split_by_language: bool = setting(
        False,
        recorded_if_given=True,
        help="Identify each document's language, and make each language a source.",
    )
    quality: Names | None = setting(
        None,
        recorded_if_given=True,
        help="Published sets of quality rules to apply: gopher, c4 and fineweb.",
    )
    quality_thresholds: Names | None = setting(
        None, recorded_if_given=True, help="Changes to the thresholds of --quality, as NAME=VALUE."
    )
    decontaminate: Names | None = setting(
        None,
        recorded=False,
        help="Files of an evaluation set. Documents that share a run of 13 words with them are "
        "dropped.",
    )
    filter: Names | None = setting(
        None,
        recorded_if_given=True,
        help="Your own filters, as package.module:function. Each is given a document's text, and "
        "returns whether to keep it.",
    )
    redact: Names | None = setting(
        None,
        recorded_if_given=True,
        help="Kinds of addresses to replace with a placeholder: email and ip.",
    )
    dedup_lines: bool = setting(
        False,
        recorded_if_given=True,
        help="Remove each line that occurs earlier anywhere in the corpus.",
    )
    dedup_paragraphs: bool = setting(
        False,
        recorded_if_given=True,
        help="Remove each paragraph that occurs earlier anywhere in the corpus. A blank line ends "
        "a paragraph.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in _LISTS:
            if [item.lower() for item in items_of(getattr(self, name))] == ["none"]:
                object.__setattr__(self, name, None)
        self._keep_known("quality", PRESETS)
        self._keep_known("redact", ("email", "ip"))
        thresholds_of(items_of(self.quality_thresholds))
        if self.dedup_lines and self.dedup_paragraphs:
            raise ShardmillError(
                "--dedup_lines also removes repeated paragraphs. Leave out --dedup_paragraphs."
            )

    def _keep_known(self, name: str, known: tuple[str, ...]) -> None:
        """Puts a list's items in the order of `known`, so that equal choices are recorded alike."""
        given = {item.lower() for one in items_of(getattr(self, name)) for item in items_of(one)}
        if unknown := sorted(given - {*known, "none"}):
            raise ShardmillError(
                f"--{name} has {unknown[0]!r}, but it takes {', '.join(known)} or none."
            )
        object.__setattr__(self, name, tuple(one for one in known if one in given) or None)

    @property
    def cleans(self) -> bool:
        shared = {setting.name for setting in InputConfig.settings()}
        own = (setting for setting in CleaningConfig.settings() if setting.name not in shared)
        return any(getattr(self, setting.name) != setting.default for setting in own)

    @property
    def identifies_language(self) -> bool:
        scored = self.min_language_score is not None
        return bool(self.keep_languages or self.split_by_language or scored)

    @property
    def dedups_text(self) -> bool:
        return self.dedup_lines or self.dedup_paragraphs

    def warnings(self) -> list[str]:
        items = filter(str.strip, items_of(self.quality_thresholds))
        presets = {item.strip().partition("_")[0] for item in items}
        return super().warnings() + [
            f"Some of --quality_thresholds have no effect without --quality={preset}."
            for preset in sorted(presets - set(items_of(self.quality)))
        ]
