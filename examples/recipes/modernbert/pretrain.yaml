# shardmill train
data_dir: packed
model_config: modernbert-base
optimizer: stable_adamw
adam_beta2: 0.98
learning_rate: 8e-4
weight_decay: 0.0125
decay: wsd
warmup_proportion: 0.01
dropout: 0
num_train_steps: 100000
output_dir: modern
