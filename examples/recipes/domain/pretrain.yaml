# shardmill train
data_dir: reviews
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
num_train_epochs: 4
train_batch_size: 32
learning_rate: 1e-3
output_dir: adapted
