# shardmill prepare_choice
train_file: openbookqa/train.jsonl
dev_file: openbookqa/dev.jsonl
test_file: openbookqa/test.jsonl
max_seq_length: 48
tokenizer: google/bert_uncased_L-2_H-128_A-2
output_dir: openbookqa_data
