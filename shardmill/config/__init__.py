"""Each command's settings, defaults and help texts. They import neither Beam nor TensorFlow."""
