# shardmill train
data_dir: wiki
model_config: albert-tiny
num_train_steps: 5000
train_batch_size: 64
learning_rate: 0.002
output_dir: scratch
