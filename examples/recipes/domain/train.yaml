# shardmill train
data_dir: fewer
init_checkpoint: adapted
num_train_epochs: 20
learning_rate: 3e-4
eval_steps: 25
output_dir: in_domain
