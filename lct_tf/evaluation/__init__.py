"""Computes scores, intervals and the confidence rule, from predictions or clients' counts."""
