# shardmill train
data_dir: roberta_mrpc
init_checkpoint: distilroberta-base
train_batch_size: 16
learning_rate: 3e-5
num_train_epochs: 2
metric: accuracy
output_dir: roberta_run
