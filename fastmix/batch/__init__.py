"""A batch as fields with rules, and the program that checks and mixes batches of one form."""
