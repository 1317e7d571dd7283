"""Model Garden's NHNet: its converter, its readers, and its models with our weights."""

import os

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np
import safetensors.numpy
import tensorflow as tf
from official.legacy.transformer import metrics
from official.projects.nhnet import configs, input_pipeline, models, raw_data_processor

from tests.oracles.shims import serve


def converted(vocab, crawled, stories, path, len_title, len_passage, articles):
    """Writes the reference's own records."""
    processor = raw_data_processor.RawDataProcessor(
        vocab, True, len_title, len_passage, articles, include_text_snippet_in_example=True
    )
    processor.read_crawled_articles(crawled)
    return processor.generate_examples(stories, [path])


def scored(shard, weights, kind, count, **settings):
    """Returns the logits and the loss for the first records, as the reference reads them."""
    several = kind == "nhnet"
    params = configs.NHNetConfig() if several else configs.BERT2BERTConfig()
    params.override(settings, is_strict=False)
    read = getattr(input_pipeline, f"process_{'multi' if several else 'single'}doc_dataset")
    batch = next(iter(read(tf.data.TFRecordDataset(shard), count, params)))
    model = (models.create_nhnet_model if several else models.create_bert2bert_model)(params)
    model(batch, mode="train")
    fill(model, safetensors.numpy.load_file(weights))
    logits = model(batch, mode="train")[0]
    targets = models.remove_sos_from_seq(batch["target_ids"], 0)
    loss = metrics.transformer_loss(logits, targets, 0.1, params.vocab_size)
    return {"logits": logits.numpy().tolist(), "loss": float(loss)}


def fill(model, ours):
    def give(layer, *prefixes):
        parts = ("kernel", "gamma", "bias", "beta", "embeddings")
        own = [ours.pop(f"{p}.{part}") for p in prefixes for part in parts if f"{p}.{part}" in ours]
        for weight, value in zip(layer.weights, own, strict=True):
            weight.assign(np.reshape(value, weight.shape))

    def under(prefix, *names):
        return [f"{prefix}.{name}" for name in names]

    attention = ("query", "key", "value", "mix")
    encoder, decoder = model.bert_layer, model.decoder_layer
    for theirs, name in (("word", "words"), ("position", "positions"), ("type", "segments")):
        (layer,) = (one for one in encoder.layers if one.name.startswith(f"{theirs}_embedding"))
        give(layer, f"encoder.embeddings.{name}")
    give(encoder.get_layer("embeddings/layer_norm"), "encoder.embeddings.norm")
    rest = ("attention_norm", "expand", "contract", "output_norm")
    for number, layer in enumerate(encoder.transformer_layers):
        give(layer, *under(f"encoder.blocks.{number}", *attention, *rest))
    give(decoder.embedding_postprocessor, "decoder.positions", "decoder.norm")
    for number, layer in enumerate(decoder.decoder.layers):
        own = f"decoder.blocks.{number}"
        give(layer.self_attention, *under(own, *attention))
        give(layer.encdec_attention, *under(f"{own}.cross", *attention))
        give(layer.self_attention_layer_norm, f"{own}.attention_norm")
        give(layer.encdec_attention_layer_norm, f"{own}.cross.attention_norm")
        give(layer.intermediate_dense, f"{own}.expand")
        give(layer.output_dense, f"{own}.contract")
        give(layer.output_layer_norm, f"{own}.output_norm")
    if hasattr(model, "doc_attention"):
        give(model.doc_attention, "vote.query", "vote.key")
    assert not ours, list(ours)


serve(lambda calls: [globals()[name](**arguments) for name, arguments in calls])
