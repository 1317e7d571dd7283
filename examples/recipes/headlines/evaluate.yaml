# shardmill evaluate
model_dir: writer
data_dir: news
split: test
