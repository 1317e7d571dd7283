# shardmill distill
data_dir: search
teacher: sentence-transformers/all-MiniLM-L6-v2
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
unlabelled_file: sentences.txt
text_columns: 0
cache_dir: teacher_outputs
temperature: 2
num_train_epochs: 2
train_batch_size: 128
learning_rate: 5e-4
output_dir: imitator
