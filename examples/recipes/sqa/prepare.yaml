# shardmill prepare_tables
task_name: sqa
data_dir: sqa
max_seq_length: 256
tokenizer: google/bert_uncased_L-2_H-128_A-2
output_dir: sqa_data
