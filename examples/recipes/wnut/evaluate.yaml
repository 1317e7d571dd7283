# shardmill evaluate
model_dir: wnut_run
data_dir: wnut_data
split: test
