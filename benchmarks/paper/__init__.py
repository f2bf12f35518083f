"""The claims of "mixup: Beyond Empirical Risk Minimization", tried through fastmix."""
