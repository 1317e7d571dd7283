# shardmill train
data_dir: search
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
num_train_epochs: 2
learning_rate: 3e-4
output_dir: embedder
