# shardmill distill
data_dir: few
teacher: distilbert/distilbert-base-uncased-finetuned-sst-2-english
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
unlabelled_file: unlabelled.tsv
cache_dir: teacher_outputs
precision: mixed_bfloat16  # Leave this out on a processor that has no bfloat16.
temperature: 4
num_train_epochs: 3
train_batch_size: 64
eval_batch_size: 128
learning_rate: 3e-4
eval_steps: 500
output_dir: distilled
