import math

import torch
from torch import Tensor
from torch.nn.functional import embedding


def log_gap(seconds: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    r"""KDA's scale for time gaps (Eq. 1): :math:`\max(0, \log_2(\Delta t / 60))`.

    Subtract Unix times as integers first: float32 cannot tell apart times a minute apart.
    """
    return (seconds.to(dtype or torch.get_default_dtype()) / 60).clamp(min=1).log2()


def fourier_basis(gap: Tensor, num_points: int) -> Tensor:
    """Cosines, then sines, of ``gap`` ``[*]`` at a DFT's lower frequencies: ``[*, num_points]``."""
    index = torch.arange(num_points, device=gap.device)
    frequency = (index % (num_points // 2)).to(gap.dtype) * (2 * math.pi / num_points)
    lag = (index // (num_points // 2)).to(gap.dtype) * (-math.pi / 2)  # A sine is a late cosine.
    return torch.addcmul(lag, gap[..., None], frequency).cos()


class FourierDecay(torch.nn.Module):
    r"""A learned temporal decay for each relation (Wang et al., TOIS 2021, Eq. 18-19 and 22).

    .. math::
        f_{\tau,u}(t) = \frac{2}{N} \sum_{k=0}^{N/2-1}
        \mathrm{Re}\left((F_\tau[\omega_k] + F_u[\omega_k]) \, e^{j \omega_k t}\right)

    The result is clamped to [0, 1]. It starts flat at one half.

    Args:
        num_relations: Number of relation types :math:`M`.
        num_points: Points of the DFT :math:`N`. The decay repeats with this period.
        num_users: If positive, each user has a spectrum :math:`F_u` that is added to every
            relation's.

    Shapes:
        - input: log-scaled gaps ``[*]`` (see :func:`log_gap`), and optionally users ``[*]``
        - output: decay in [0, 1] ``[*, num_relations]``
    """

    def __init__(self, num_relations: int = 1, num_points: int = 64, num_users: int = 0) -> None:
        super().__init__()
        if num_points < 2 or num_points % 2:
            raise ValueError(f"num_points must be even and positive (got {num_points})")
        self.num_relations, self.num_points = num_relations, num_points
        # A row holds the real parts, then the negated imaginary parts, to match fourier_basis.
        self.spectrum = torch.nn.Parameter(torch.empty(num_relations, num_points))
        self.user_spectrum = (
            torch.nn.Parameter(torch.empty(num_users, num_points)) if num_users else None
        )
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.spectrum.normal_(std=0.01)
        self.spectrum[:, 0] += self.num_points / 4
        if self.user_spectrum is not None:
            self.user_spectrum.zero_()

    @torch.no_grad()
    def initialize(self, histogram: Tensor) -> None:
        """Sets the spectra to the DFT of gap counts ``[num_relations, slots]`` (Eq. 21).

        Each row is scaled to a peak of 1. A relation with no counts keeps its spectrum.
        """
        peak = histogram.amax(dim=1, keepdim=True)
        dft = torch.fft.rfft(histogram.double() / peak, n=self.num_points)[:, :-1]
        spectrum = torch.cat([dft.real, -dft.imag], dim=1).to(self.spectrum)
        self.spectrum.copy_(torch.where(peak.to(spectrum.device) > 0, spectrum, self.spectrum))

    def forward(self, gap: Tensor, user: Tensor | None = None) -> Tensor:
        basis = fourier_basis(gap, self.num_points)
        out = basis @ self.spectrum.t()
        if user is not None:
            if self.user_spectrum is None:
                raise ValueError("Pass num_users to FourierDecay to give it users")
            out = out + (basis * embedding(user, self.user_spectrum)).sum(-1, keepdim=True)
        return (out * (2 / self.num_points)).clamp(0, 1)

    def extra_repr(self) -> str:
        users = "" if self.user_spectrum is None else f", num_users={len(self.user_spectrum)}"
        return f"{self.num_relations}, num_points={self.num_points}{users}"
