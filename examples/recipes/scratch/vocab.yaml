# shardmill train_vocab
input_file: corpus/en.txt
vocab_size: 4000
sample_mb: 4
output_dir: vocab
