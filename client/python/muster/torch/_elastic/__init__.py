"""muster.torch.Elastic. training.py has the loop, and the other modules have its parts."""
