"""The same federated work under lct-tf, TFF's stock FedAvg and Flower; see __main__.py."""
