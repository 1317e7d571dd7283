# shardmill prepare_pretraining
input_file: unlabelled.tsv
input_format: csv
text_field: sentence
split_sentences: false
tokenizer: google/bert_uncased_L-2_H-128_A-2
objective: mlm
masking: dynamic
pack: true
ngram: 1
max_seq_length: 64
dev_fraction: 0.02
output_dir: reviews
