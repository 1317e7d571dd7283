# shardmill prepare_glue
task_name: MRPC
data_dir: glue_data
tokenizer: distilroberta-base
output_dir: roberta_mrpc
