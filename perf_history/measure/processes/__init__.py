"""The processes that import a commit and time it, and the one that tidies up after them."""
