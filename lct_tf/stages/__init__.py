"""The stages of `lct_tf.pipeline`. Each goes on from whatever the run folder holds."""
