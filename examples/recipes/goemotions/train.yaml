# shardmill train
data_dir: goemotions_data
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
num_train_epochs: 1
learning_rate: 5e-4
class_weights: balanced
eval_steps: 100000
output_dir: goemotions_run
