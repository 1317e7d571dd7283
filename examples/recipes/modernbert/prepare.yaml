# shardmill prepare_pretraining
input_file: corpus/en.txt
tokenizer: answerdotai/ModernBERT-base
objective: mlm
masking: dynamic
pack: true
max_seq_length: 1024
masked_lm_prob: 0.3
ngram: 1
do_whole_word_mask: false
output_dir: packed
