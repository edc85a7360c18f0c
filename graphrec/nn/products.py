"""Matrix products in the forms that are fastest on CPU."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import conv2d, linear

LARGE = 2**19  # Outputs from which oneDNN repays its larger overhead.


def large_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``linear``, for large products of a few recurring shapes.

    As a convolution it runs on oneDNN, given several threads. With two on an AMD EPYC, KDA then
    ranks in 11% to 28% less CPU time than on MKL; with one thread it gains nothing. oneDNN
    generates a kernel for each new shape, so it does not suit ragged batches, and its gradient is
    no faster.
    """
    suits = x.is_cpu and x.dtype == torch.float32 and x[..., 0].numel() * len(weight) >= LARGE
    if torch.is_grad_enabled() or not suits:
        return linear(x, weight, bias)
    image = x.reshape(1, -1, 1, x.size(-1)).permute(0, 3, 1, 2)
    out = conv2d(image, weight[:, :, None, None], bias)
    return out.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def row_products(a: Tensor, b: Tensor) -> Tensor:
    """``a @ b.mT``, with both gradients in row order.

    Autograd's own gradient of a batched ``b.mT`` comes out transposed, which on CPU slows that
    product and each element-wise step after it. On one core, ``[512, 20, 64]`` by ``[512, 85, 64]``
    takes 16 ms in place of 24, and a step of KDA's paper recipe 9% less time.
    """
    rewritten = torch.is_autocast_enabled(a.device.type) or torch.compiler.is_compiling()
    if b.dim() == 3 == a.dim() and b.requires_grad and not rewritten:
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
