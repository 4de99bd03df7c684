"""Training the networks. `subnyq.training.loop.train` is the entrance, and needs torch."""
