"""Scores, intervals and the confidence rule, from predictions or from clients' counts."""
