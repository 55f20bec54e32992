"""Causal convolutions that keep their left context from call to call.

Signals are [B, T, channels], as in the transformers. A streaming call is a few positions against
large weights, where one matrix product beats the convolution kernels, and it needs no TF32 setting.
Weights have torch's usual shapes, laid out in memory for that product.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from speech.layers.linear import Tileable, product
from speech.layers.state import SlotState, write_active


class _StreamingConv(Tileable):
    context_shape: tuple[int, int]  # positions, channels

    def new_context(self, slots: int) -> Tensor:
        return torch.zeros(slots, *self.context_shape, dtype=self.weight.dtype, device=self.weight.device)


@dataclass
class ConvState(SlotState):
    """The left context of each convolution of a network. When fresh, it is zero padding."""

    by_layer: dict[nn.Module, Tensor]  # [B, positions, channels]

    @classmethod
    def of(cls, network: nn.Module, slots: int) -> "ConvState":
        layers = (layer for layer in network.modules() if isinstance(layer, _StreamingConv))
        return cls({layer: layer.new_context(slots) for layer in layers})


class CausalConv(_StreamingConv):
    """Gives one position per `stride` inputs, so T must be a multiple of the stride."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        *,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.stride, self.dilation, self.groups = stride, dilation, groups
        self.reach = (kernel - 1) * dilation + 1
        self.context_shape = (self.reach - stride, inputs)
        self.weight = nn.Parameter(torch.empty(outputs, kernel, inputs // groups).transpose(1, 2))
        self.bias = nn.Parameter(torch.empty(outputs)) if bias else None

    def matrix(self) -> Tensor | None:
        if self.groups > 1:
            return None
        return self.weight if self.weight.is_mkldnn else self.weight.transpose(1, 2).flatten(1)

    def forward(self, x: Tensor, conv_state: ConvState, active: Tensor | None = None) -> Tensor:
        left_context = conv_state.by_layer[self]
        if kept := left_context.shape[1]:
            x = torch.cat([left_context, x], dim=1)
            write_active(left_context, x[:, -kept:], active)
        return self.unpadded(x)

    def unpadded(self, x: Tensor) -> Tensor:
        """The convolution alone, for a caller that pads by itself."""
        matrix = self.matrix()
        if matrix is None:  # as an image of height 1, for which torch has channels-last kernels
            image, weight = x.transpose(1, 2)[:, :, None], self.weight[:, :, None]
            y = functional.conv2d(
                image, weight, self.bias, (1, self.stride), 0, (1, self.dilation), self.groups
            )
            return y[:, :, 0].transpose(1, 2)
        if self.reach > 1 or self.stride > 1:
            x = x.unfold(1, self.reach, self.stride)[..., :: self.dilation].transpose(2, 3).flatten(2)
        return product(x.contiguous(), matrix, self.bias)


class CausalUpsample(_StreamingConv):
    """A transposed convolution with kernel 2 * stride. Each input's second half is added to the next."""

    def __init__(
        self, inputs: int, outputs: int, stride: int, *, depthwise: bool = False, bias: bool = True
    ) -> None:
        super().__init__()
        self.stride, self.depthwise = stride, depthwise
        self.context_shape = (1, stride * outputs)
        self.weight = nn.Parameter(
            torch.empty(2 * stride, 1 if depthwise else outputs, inputs).permute(2, 1, 0)
        )
        self.bias = nn.Parameter(torch.empty(outputs)) if bias else None

    def matrix(self) -> Tensor | None:
        if self.depthwise:
            return None
        return self.weight if self.weight.is_mkldnn else self.weight.permute(2, 1, 0).flatten(0, 1)

    def forward(self, x: Tensor, conv_state: ConvState, active: Tensor | None = None) -> Tensor:
        matrix = self.matrix()
        spread = (x[:, :, None] * self.weight[:, 0].T).flatten(2) if matrix is None else product(x, matrix)
        heads, tails = spread.chunk(2, dim=2)
        left_context = conv_state.by_layer[self]
        y = heads + torch.cat([left_context, tails[:, :-1]], dim=1)
        write_active(left_context, tails[:, -1:], active)
        y = y.view(x.shape[0], x.shape[1] * self.stride, -1)
        return y if self.bias is None else y + self.bias


class Snake(nn.Module):
    """x + sin²(αx) / α, the periodic activation of the vocoders."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.empty(channels))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcdiv(x, (self.alpha * x).sin_().square_(), self.alpha + 1e-9)
