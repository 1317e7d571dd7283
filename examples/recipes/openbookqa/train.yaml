# shardmill train
data_dir: openbookqa_data
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
num_train_epochs: 2
learning_rate: 3e-4
length_buckets: false
eval_steps: 100000
output_dir: openbookqa_run
