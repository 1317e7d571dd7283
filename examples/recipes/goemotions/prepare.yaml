# shardmill prepare_classification
train_file: goemotions/train.tsv
dev_file: goemotions/dev.tsv
test_file: goemotions/test.tsv
multi_label: true
text_columns: 0
label_column: 1
tokenizer: google/bert_uncased_L-2_H-128_A-2
output_dir: goemotions_data
