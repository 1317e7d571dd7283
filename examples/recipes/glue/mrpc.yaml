# shardmill train
data_dir: glue/MRPC
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
metric: accuracy
output_dir: mrpc_run
