# shardmill prepare_glue
task_name: MRPC
data_dir: glue_data
tokenizer: scratch/model
max_seq_length: 32
output_dir: mrpc32
