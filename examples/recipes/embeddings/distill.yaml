# shardmill distill
data_dir: search
teacher: sentence-transformers/all-MiniLM-L6-v2
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
unlabelled_file: sentences.txt
text_columns: 0
cache_dir: teacher_outputs
num_train_epochs: 2
train_batch_size: 256
learning_rate: 1e-3
eval_steps: 138
output_dir: imitator
