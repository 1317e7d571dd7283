# shardmill train
data_dir: glue/STS-B
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
output_dir: stsb
