"""The one local training loop, which clients and central training share, and scoring."""
