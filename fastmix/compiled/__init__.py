"""A mixer under torch.compile."""
