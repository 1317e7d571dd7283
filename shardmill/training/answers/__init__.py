"""From a reader's logits to answers, their scores and their files. Plain NumPy, on the host."""
