# shardmill prepare_glue
task_name: SST-2,MRPC,STS-B
data_dir: glue_data
tokenizer: google/bert_uncased_L-2_H-128_A-2
output_dir: glue
