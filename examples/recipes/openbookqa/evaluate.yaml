# shardmill evaluate
model_dir: openbookqa_run
data_dir: openbookqa_data
split: test
