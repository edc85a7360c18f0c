from typing import Any

import torch
from torch import Tensor


def row_products(a: Tensor, b: Tensor) -> Tensor:
    """``a @ b.mT``, with both gradients in row order.

    Autograd's own gradient of a batched ``b.mT`` comes out transposed. For small matrices on CPU
    that product is several times slower, and so is each element-wise step after it.
    """
    if b.dim() == 3 == a.dim() and b.requires_grad and not torch.is_autocast_enabled(a.device.type):
        return _RowProducts.apply(a, b)
    return a @ b.mT


class _RowProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return a @ b.mT

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        return grad @ b, grad.mT @ a
