# shardmill prepare_squad
train_file: squad_data/train-part-v1.1.json
dev_file: squad_data/xquad/xquad.en.json
tokenizer: google/bert_uncased_L-2_H-128_A-2
output_dir: squad
