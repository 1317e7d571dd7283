"""Lets a contrastive loss see the whole batch, although each device and micro-batch sees a part.

This is GradCache (Gao et al., 2021). A first pass embeds every example and keeps no activations.
The loss over all embeddings gives the gradient of each, and the usual pass then carries that
gradient back to the weights. Dropout follows from an example's position, so both passes agree.
"""

from keras import ops

from shardmill.models.kernels import Tensor
from shardmill.training.replica import DROPOUT_SEED, Replica, micro_batches
from shardmill.training.task_model import ContrastiveObjective, Features

_GRADIENT, _LOSS = "cached_gradient", "cached_loss"


def with_cached_gradients(
    objective: ContrastiveObjective, replica: Replica, share: Features, parts: int
) -> Features:
    """Adds to a device's share what `cached_loss_sums` needs."""
    size = share[DROPOUT_SEED].shape[0]
    rows = replica.index() * size + ops.arange(size, dtype="int32")
    compared = {name: replica.all_gather(share[name]) for name in objective.compared_features}
    loss, gradient = replica.value_and_gradient(
        lambda embeddings: objective.contrastive_loss(embeddings, compared, rows),
        replica.all_gather(_embeddings(objective, replica, share, parts)),
    )
    (gradient,) = replica.all_sum([gradient])
    cached = {_GRADIENT: ops.take(gradient, rows, axis=0), _LOSS: ops.ones(size) * (loss / size)}
    return {**share, **{name: ops.stop_gradient(one) for name, one in cached.items()}}


def cached_loss_sums(
    objective: ContrastiveObjective, features: Features, seed: Tensor
) -> dict[str, Tensor]:
    """Returns a sum with the value and the gradient of these examples' part in the loss."""
    product = ops.sum(objective.embed(features, seed) * features[_GRADIENT])
    return {"loss": ops.sum(features[_LOSS]) + (product - ops.stop_gradient(product))}


def _embeddings(
    objective: ContrastiveObjective, replica: Replica, share: Features, parts: int
) -> Tensor:
    def embed(part: Features) -> Tensor:
        return replica.forward(lambda: objective.embed(part, part[DROPOUT_SEED]))

    if parts == 1:
        return embed(share)
    part_of = micro_batches(share, parts)
    first = embed(part_of(0))
    places = ops.reshape(ops.arange(parts, dtype="int32"), (parts, *[1] * len(first.shape)))

    def add_part(number: Tensor, held: list[Tensor]) -> list[Tensor]:
        return [ops.where(places == number + 1, embed(part_of(number + 1)), held[0])]

    (stacked,) = replica.repeat(
        parts - 1, add_part, [ops.broadcast_to(first, (parts, *first.shape))]
    )
    return ops.reshape(stacked, (-1, *first.shape[1:]))
