# shardmill prepare_pretraining
input_file: corpus/en.txt
tokenizer: vocab
max_seq_length: 32
dupe_factor: 2
ngram: 1
do_whole_word_mask: false
dev_fraction: 0.03
output_dir: wiki
