"""Holds the stages of `lct_tf.pipeline`. Each resumes from whatever the run folder holds."""
