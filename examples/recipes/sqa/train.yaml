# shardmill train
data_dir: sqa_data
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
reset_position_index_per_cell: true
num_train_epochs: 10
learning_rate: 5e-4
eval_steps: 1000
output_dir: sqa_run
