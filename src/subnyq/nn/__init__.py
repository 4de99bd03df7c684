"""The networks. All but `support` and `masks` import torch."""
