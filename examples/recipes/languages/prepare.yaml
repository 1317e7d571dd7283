# shardmill prepare_pretraining
sampling: temperature
token_budget: 2e7
dedup: near
dev_fraction: 0.05
max_seq_length: 128
tokenizer: vocab7
output_dir: seven
source:
  - en=corpus/en.txt
  - de=corpus/de.txt
  - ar=corpus/ar.txt
  - hi=corpus/hi.txt
  - ja=corpus/ja.txt
  - zh=corpus/zh.txt
  - th=corpus/th.txt
