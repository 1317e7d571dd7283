"""The features that ALBERT's and BERT's own converters give GLUE and XNLI."""

from tests.oracles.shims import reference, remembering, serve

PROCESSORS = {
    "CoLA": "Cola",
    "SST-2": "Sst2",
    "STS-B": "Stsb",
    "diagnostic": "AX",
    **{name: name.capitalize() for name in ("MRPC", "QQP", "MNLI", "QNLI", "RTE", "WNLI")},
}


def answer(vocab, data, splits, length):
    utils, tokenization = reference("albert.classifier_utils"), reference("albert.tokenization")
    model = vocab if vocab.endswith(".model") else None
    tokenizer = tokenization.FullTokenizer(None if model else vocab, True, model)
    tokenizer = tokenizer if model else remembering(tokenization, tokenizer)

    def features(task, split):
        kind, _, variety = split.partition("_")
        if task == "XNLI":
            processor, folder = reference("bert.run_classifier").XnliProcessor(), f"{data}/xnli"
        else:
            name = "MisMnli" if variety == "mismatched" else PROCESSORS[task]
            processor, folder = getattr(utils, f"{name}Processor")(False, True), f"{data}/glue"
        for example in getattr(processor, f"get_{kind}_examples")(folder):
            if model:  # The processors' own call leaves capitals, which then become unknown.
                example.text_a, example.text_b = (
                    text and tokenization.preprocess_text(text, lower=True)
                    for text in (example.text_a, example.text_b)
                )
            labels = processor.get_labels()
            made = utils.convert_single_example(9, example, labels, length, tokenizer, task.lower())
            yield made.input_ids, made.input_mask, made.segment_ids, made.label_id

    return [list(zip(*features(*split), strict=True)) for split in splits]


serve(answer)
