# shardmill prepare_glue
task_name: MRPC
data_dir: glue_data
tokenizer: albert/albert-base-v2
output_dir: albert_mrpc
