import os

# fastmix asks for huge pages for its results, so its peers get them too. torch reads this once.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
