# shardmill train
data_dir: search
init_checkpoint: imitator
num_train_epochs: 2
learning_rate: 3e-4
output_dir: small_embedder
