"""What a round across real sites costs beyond its training."""
