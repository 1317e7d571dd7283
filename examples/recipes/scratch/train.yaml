# shardmill train
data_dir: mrpc32
init_checkpoint: scratch
num_train_epochs: 1
output_dir: tuned
