# shardmill train
data_dir: rare
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
class_weights: balanced
learning_rate: 1e-4
metric: matthews
output_dir: rare_run
