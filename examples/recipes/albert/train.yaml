# shardmill train
data_dir: albert_mrpc
init_checkpoint: albert/albert-base-v2
train_batch_size: 16
gradient_accumulation_steps: 2
num_train_epochs: 2
eval_steps: 115
metric: accuracy
output_dir: albert_run
