# shardmill train
data_dir: few
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
num_train_epochs: 6
learning_rate: 3e-4
output_dir: alone
