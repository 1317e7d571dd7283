"""The settings of `prepare_choice`."""

import dataclasses

from shardmill.config.prepare import LabelledRowsConfig
from shardmill.config.settings import Names, setting

MAX_CHOICES = 100
LABEL_FORMATS = LETTER, FROM_0, FROM_1, TEXT = "letter", "from_0", "from_1", "text"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ChoiceConfig(LabelledRowsConfig):
    """Turns multiple-choice questions into examples with a sequence for each option."""

    context_columns: Names | None = setting(
        None,
        help="The context's columns, by name or by number from 0. The first is segment A, and any "
        "others precede the option in segment B. By default, columns with a usual name such as "
        "context and question.",
    )
    choice_columns: Names | None = setting(
        None,
        help="The options' columns, or one that holds a list of them. By default, columns with a "
        "usual name such as choices, or choice1 and choice2.",
    )
    label_column: str | None = setting(
        None, help="The right option's column. By default, one with a usual name such as label."
    )
    label_format: str = setting(
        "auto",
        help="How a label names an option: by its letter, its number from 0 or from 1, or its "
        "text. auto takes what fits the most rows at the start of the files.",
        choices=("auto", *LABEL_FORMATS),
    )
