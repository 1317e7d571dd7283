# shardmill distill
data_dir: few
teacher: distilbert/distilbert-base-uncased-finetuned-sst-2-english
init_checkpoint: google/bert_uncased_L-2_H-128_A-2
augmentation_model: google/bert_uncased_L-2_H-128_A-2
num_augmentations: 5
losses: logits
cache_dir: teacher_outputs
temperature: 4
num_train_epochs: 4
train_batch_size: 64
eval_batch_size: 128
learning_rate: 3e-4
output_dir: augmented
