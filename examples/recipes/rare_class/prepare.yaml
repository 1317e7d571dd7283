# shardmill prepare_classification
train_file: rare.tsv
dev_fraction: 0.2
tokenizer: google/bert_uncased_L-2_H-128_A-2
output_dir: rare
