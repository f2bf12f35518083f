"""The fields of a batch: where they are in it, and for each rule what is checked and made."""
