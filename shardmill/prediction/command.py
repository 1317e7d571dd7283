"""`predict`: a model's answers for a split or for raw files, in their order."""

from shardmill.config.inference import PredictConfig
from shardmill.data.opening import open_dataset
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.models.checkpoints.checkpoint import open_checkpoint
from shardmill.models.checkpoints.vocabularies import tokenizer_of
from shardmill.prediction.job import PredictJob
from shardmill.tasks import registry
from shardmill.training.display import ProgressDisplay
from shardmill.training.engines import start_engine
from shardmill.training.inference import TO_SAVE_MEMORY, ModelRunner
from shardmill.training.model_loading import model_class, raw_length, trained_model


@explaining_os_errors()
def predict(config: PredictConfig) -> dict[str, int]:
    """Writes the predictions, and returns the path of each file with the number in it."""
    dataset = open_dataset(config.data_dir) if config.data_dir else None
    splits = dataset.splits(config.split) if dataset else []
    engine = start_engine(config)
    display = ProgressDisplay(
        config.progress and engine.chief, dataset.manifest if dataset else None
    )
    with engine.explaining_failures(TO_SAVE_MEMORY), display.showing():
        checkpoint = open_checkpoint(config.model_dir, config.model_config)
        if not dataset and model_class(checkpoint.spec.task).is_pretraining:
            raise ShardmillError(
                f"{checkpoint.name} is only pretrained, and has no labels to give rows. Fine-tune "
                "it first, or pass a pretraining dataset as --data_dir."
            )
        tokenizer = dataset.tokenizer if dataset else tokenizer_of(checkpoint)
        model = trained_model(checkpoint, dataset, engine, config)
        runner = ModelRunner(model, engine, config.eval_batch_size, display.examples)
        length = raw_length(config.max_seq_length, model.spec)
        kind = registry.task_named(model.spec.task).predictor_class()
        predictor, job = kind(model, runner, tokenizer, length), PredictJob(config, engine.chief)
        if dataset:
            return predictor.write_splits(job, dataset, splits)
        return predictor.write_files(job)
