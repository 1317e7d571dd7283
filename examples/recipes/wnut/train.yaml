# shardmill train
data_dir: wnut_data
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
num_train_epochs: 5
learning_rate: 1e-3
eval_steps: 100000
output_dir: wnut_run
