"""A logit for each token, its loss, and the metrics."""

from keras import ops

from shardmill.tasks import BestMetric, Dense, TaskModel


class TruecasingModel(TaskModel):
    token_features = (*TaskModel.token_features, "capitals")
    token_outputs = ("capitals",)

    def __init__(self, spec):
        super().__init__(spec)
        self.head = Dense(spec.encoder.hidden_size, 1)

    def outputs(self, features, seed=None):
        logits = ops.cast(self.head.of_tokens(self.encode(features, seed))[:, :, 0], "float32")
        true, mask = (ops.cast(features[name], "float32") for name in ("capitals", "input_mask"))
        losses = ops.binary_crossentropy(true, logits, from_logits=True) * mask
        chosen = ops.cast(logits > 0, "float32") * mask
        sums = {"loss": losses, "tokens": mask, "errors": ops.abs(chosen - true)}
        return {"capitals": chosen} | {name: ops.sum(rows, axis=1) for name, rows in sums.items()}

    def loss_sums(self, features, seed):
        return {"loss": ops.sum(self.outputs(features, seed)["loss"])}

    def loss_weights(self, features):
        return {"loss": ops.sum(features["input_mask"])}

    def score(self, batches, dataset, split):
        sums = [[batch[name].sum() for name in ("loss", "errors", "tokens")] for batch in batches]
        loss, errors, tokens = (float(sum(column)) for column in zip(*sums, strict=True))
        return {"loss": loss / tokens, "accuracy": 1 - errors / tokens}

    def best_metric(self, dataset):
        return BestMetric("accuracy")
