"""PyTorch oracles in fp64. They never import the code that they check."""
