# shardmill train
data_dir: squad
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
gradient_accumulation_steps: 4
output_dir: reader
