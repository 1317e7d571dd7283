"""`predict`: a model's answers for a split or for raw files, in their order."""

from shardmill.config.inference import PredictConfig
from shardmill.dataset.reading import open_dataset
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.training.devices import choose_devices
from shardmill.training.display import Display
from shardmill.training.failures import explaining_failures
from shardmill.training.inference import TO_SAVE_MEMORY, Inference
from shardmill.training.models import trained_model
from shardmill.training.predicting import answers, labels, stories, tables
from shardmill.training.predicting.job import Job
from shardmill.training.tasks.answering import Answering
from shardmill.training.tasks.base import Labelling
from shardmill.training.tasks.headlines import Headlines
from shardmill.training.tasks.tables import TableTask
from shardmill.training.weights.sources import open_source
from shardmill.training.weights.vocabularies import tokenizer_of


@explaining_os_errors()
def predict(config: PredictConfig) -> dict[str, int]:
    """Writes the predictions, and returns the path of each file with the number in it."""
    dataset = open_dataset(config.data_dir) if config.data_dir else None
    splits = dataset.splits(config.split) if dataset else []
    devices = choose_devices(config)
    display = Display(config.progress and devices.chief, dataset.manifest if dataset else None)
    with explaining_failures(splits, TO_SAVE_MEMORY), display.showing():
        source = open_source(config.model_dir, config.model_config)
        if not dataset and source.spec.task.endswith("pretraining"):
            raise ShardmillError(
                f"{source.name} is only pretrained, and has no labels to give rows. Fine-tune it "
                "first, or pass a pretraining dataset as --data_dir."
            )
        tokenizer = dataset.tokenizer if dataset else tokenizer_of(source)
        task = trained_model(source, dataset, devices, config)
        inference = Inference(task, devices, config.eval_batch_size, display.examples)
        job = Job(config, tokenizer, inference, devices.chief)
        if isinstance(task, TableTask):
            if dataset:
                return tables.for_split(job, task, splits[0])
            return (tables.for_table if config.table_file else tables.for_files)(job, task)
        if isinstance(task, Answering):
            if dataset:
                return answers.for_split(job, task, dataset, splits[0])
            return answers.for_files(job, task)
        if isinstance(task, Headlines) and not dataset:
            return stories.for_files(job, task)
        assert isinstance(task, Labelling)
        if dataset:
            return labels.for_splits(job, task, dataset, splits)
        return labels.for_files(job, task)
