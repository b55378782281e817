"""Holds the Keras layers of OnDev-LCT. Each works alone, on Keras 2 and 3, and can be saved."""

from lct_tf.layers.encoder import Encoder
from lct_tf.layers.seq_pool import SeqPool
from lct_tf.layers.tokenizer import Tokenizer

__all__ = ["Encoder", "SeqPool", "Tokenizer"]
