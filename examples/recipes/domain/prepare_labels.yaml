# shardmill prepare_classification
train_file: fewer.tsv
dev_file: glue_data/SST-2/dev.tsv
tokenizer: google/bert_uncased_L-2_H-128_A-2
output_dir: fewer
