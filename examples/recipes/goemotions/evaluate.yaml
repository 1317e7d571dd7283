# shardmill evaluate
model_dir: goemotions_run
data_dir: goemotions_data
split: test
