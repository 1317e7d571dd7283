# shardmill prepare_tagging
train_file: wnut17/train.conll
dev_file: wnut17/dev.conll
test_file: wnut17/test.conll
tokenizer: google/bert_uncased_L-2_H-128_A-2
output_dir: wnut_data
