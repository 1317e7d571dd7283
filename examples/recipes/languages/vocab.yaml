# shardmill train_vocab
sampling: temperature
vocab_size: 32000
output_dir: vocab7
source:
  - en=corpus/en.txt
  - de=corpus/de.txt
  - ar=corpus/ar.txt
  - hi=corpus/hi.txt
  - ja=corpus/ja.txt
  - zh=corpus/zh.txt
  - th=corpus/th.txt
