# shardmill prepare_pairs
train_file: selqa/train.jsonl
dev_file: selqa/dev.jsonl
test_file: selqa/test.jsonl
tokenizer: google/bert_uncased_L-2_H-128_A-2
output_dir: search
