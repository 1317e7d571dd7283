# shardmill prepare_headlines
train_file: wikinews/train.jsonl
dev_file: wikinews/dev.jsonl
test_file: wikinews/test.jsonl
max_num_articles: 1
len_title: 20
len_passage: 96
tokenizer: google/bert_uncased_L-2_H-128_A-2
output_dir: news
