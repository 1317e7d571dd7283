# shardmill train
data_dir: glue/SST-2
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
num_train_epochs: 1
eval_steps: 200
output_dir: sst2
