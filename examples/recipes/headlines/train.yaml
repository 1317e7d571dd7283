# shardmill train
data_dir: news
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
copy_attention: true
no_repeat_ngram_size: 2
min_new_tokens: 8
num_train_epochs: 2
learning_rate: 1e-3
eval_steps: 1000
output_dir: writer
