"""The layout of a run's folder, and the rules for going on with what it holds."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from typing import Any

from shardmill import files
from shardmill.builds.fingerprint import describe_flag_change
from shardmill.builds.output_dir import require_empty
from shardmill.dataset.folder import RUN, RUN_METRICS, RUN_RESULTS
from shardmill.errors import ShardmillError, require_version
from shardmill.evaluation.analysis import ANALYSIS_FILE
from shardmill.models.checkpoints.locating import MODEL
from shardmill.models.checkpoints.model_folder import CONFIG, WEIGHTS
from shardmill.tokenization.base import SETTINGS_FILE
from shardmill.tokenization.locating import VOCAB_FILES
from shardmill.training.carried_weights import CARRIED_FILE
from shardmill.training.checkpoint_manager import CheckpointManager, TrainerState

FORMAT_VERSION = 1
METRICS, RESULTS, TENSORBOARD = RUN_METRICS, RUN_RESULTS, "tensorboard"
COMPARISON = "comparison.json"
# A run can go on with another value of these. With any other change it would be another run.
_ADJUSTABLE = (
    *("learning_rate", "warmup_proportion", "decay", "weight_decay", "adam_epsilon"),
    *("max_grad_norm", "dropout", "classifier_dropout", "adam_beta2", "decay_proportion"),
)
_ONCE_UNRECORDED = (
    *("metric", "class_weights", "positive_label"),
    *("copy_attention", "no_repeat_ngram_size", "min_new_tokens"),
)
"""A run that does not record these was made without them."""


@dataclasses.dataclass(frozen=True)
class EarlierRun:
    """`description` is the contents of `run.json`; `results` are there once the run has ended."""

    description: dict[str, Any]
    progress: TrainerState
    results: dict[str, Any] | None

    def changes(self, settings: Mapping[str, Any], *, fixed: bool) -> Iterator[str]:
        """Compares the flags as they were given, since a default may follow from the others."""
        resolved = dict.fromkeys(_ONCE_UNRECORDED) | self.description["config"]
        for name, old in (resolved | dict.fromkeys(self.description.get("defaults", ()))).items():
            if (name not in _ADJUSTABLE) == fixed and settings.get(name, old) not in (
                old,
                resolved[name],
            ):
                yield describe_flag_change(name, resolved[name], settings[name])


@dataclasses.dataclass(frozen=True)
class RunFolder:
    root: str

    def path(self, *names: str) -> str:
        return files.join(self.root, *names)

    @property
    def checkpoints(self) -> CheckpointManager:
        return CheckpointManager(self.path("checkpoints"))

    def earlier_run(
        self, settings: Mapping[str, Any], data: Mapping[str, str]
    ) -> EarlierRun | None:
        """Returns the run to go on with, if there is one. `data` has a digest for each split."""
        if not (description := self.description()):
            require_empty(self.root)
            return None
        require_version(description["format_version"], FORMAT_VERSION, self.path(RUN))
        if not (progress := self.checkpoints.latest()):
            if files.exists(self.path(MODEL, WEIGHTS)):
                raise self.another_run("it has a model, but no checkpoint to go on from")
            return None
        earlier = EarlierRun(description, progress, files.read_json(self.path(RESULTS)))
        if (distilled := "teacher" in description["config"]) != ("teacher" in settings):
            raise self.another_run(f"it was made by {'distill' if distilled else 'train'}")
        changes = list(earlier.changes(settings, fixed=True))
        if description["data"] != data:
            changes.append("its dataset has other records")
        if changes:
            raise self.another_run("; ".join(changes), undoable=True)
        return earlier

    def require_replaceable(self) -> None:
        """Refuses files that have the names of a run's, but that no run wrote."""
        names = (RUN, MODEL, METRICS, RESULTS, COMPARISON, TENSORBOARD)
        if not self.description() and (taken := [n for n in names if files.exists(self.path(n))]):
            raise ShardmillError(
                f"{self.path(taken[0])} is not from a run of shardmill, so even --overwrite leaves "
                "it alone. Move it, or choose another --output_dir."
            )

    def description(self) -> dict[str, Any] | None:
        found = files.read_json(self.path(RUN))
        return found if isinstance(found, dict) and "shardmill" in found else None

    def another_run(self, why: str, undoable: bool = False) -> ShardmillError:
        way = "Change that back to go on with it, choose" if undoable else "Choose"
        return ShardmillError(
            f"{self.root} holds another run: {why}. {way} another --output_dir, or pass "
            "--overwrite to replace it."
        )

    def claim(self, description: Mapping[str, Any], step: int) -> None:
        """Removes what was written after update `step`, and writes the run's description."""
        files.remove(map(self.path, (RESULTS, COMPARISON, ANALYSIS_FILE)))
        for folder in (self.root, self.checkpoints.folder, self.path(MODEL)):
            files.remove_temp_files(folder)
        if step:
            self._cut_metrics(step)
        else:
            events = (n for n in files.list_folder(self.path(TENSORBOARD)) if ".tfevents." in n)
            files.remove(
                self.path(MODEL, n) for n in (WEIGHTS, CONFIG, SETTINGS_FILE, *VOCAB_FILES)
            )
            files.remove([*self.checkpoints.paths(), self.path(METRICS), self.path(CARRIED_FILE)])
            files.remove(self.path(TENSORBOARD, name) for name in events)
        whole = {"format_version": FORMAT_VERSION, **description}
        files.publish(self.path(RUN), files.json_bytes(whole))

    def _cut_metrics(self, step: int) -> None:
        path = self.path(METRICS)
        if not files.exists(path):
            return
        with files.open_file(path) as lines, files.publishing(path) as kept:
            for line in lines:
                try:
                    if json.loads(line)["step"] <= step:
                        kept.write(line.rstrip() + b"\n")
                except (ValueError, KeyError, TypeError):
                    continue  # A line that a kill cut short.
