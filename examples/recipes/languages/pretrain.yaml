# shardmill train
data_dir: seven
model_config: albert-tiny
num_train_steps: 600
learning_rate: 0.002
eval_steps: 100
max_eval_examples: 1000
output_dir: polyglot
