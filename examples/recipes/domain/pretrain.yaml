# shardmill train
data_dir: reviews
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
num_train_epochs: 3
train_batch_size: 64
learning_rate: 5e-4
output_dir: adapted
