# shardmill evaluate
model_dir: embedder
data_dir: search
split: test
