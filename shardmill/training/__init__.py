"""Training and evaluation: the loop, the optimizers, the input pipeline and checkpoints."""

from shardmill.framework import load_framework

load_framework()
