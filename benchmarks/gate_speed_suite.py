"""The ordinary asv suite that gate_speed.py runs: 4 functions of 12 shapes."""

import torch


class Layers:
    params = (256, 512, 1024, 2048), (8, 32, 128)
    param_names = "hidden", "num_tokens"

    def setup(self, hidden: int, num_tokens: int) -> None:
        self.x = torch.randn(num_tokens, hidden)

    def time_softmax(self, hidden: int, num_tokens: int) -> None:
        self.x.softmax(dim=1)

    def time_layer_norm(self, hidden: int, num_tokens: int) -> None:
        torch.layer_norm(self.x, [hidden])

    def time_gram(self, hidden: int, num_tokens: int) -> None:
        self.x.mm(self.x.T)

    def time_sigmoid(self, hidden: int, num_tokens: int) -> None:
        self.x.sigmoid()
