"""FourierDecay as the edge weight of a stock PyG convolution.

Only neighbours from about a day ago carry signal, and the decay has to find that out.
"""

import torch
from torch_geometric.nn import GraphConv
from torch_geometric.utils import scatter

from graphrec.nn import FourierDecay, log_gap

torch.manual_seed(0)
x, edge_index = torch.randn(500, 1), torch.randint(500, (2, 5000))
seconds = (60 * 2 ** (20 * torch.rand(5000))).long()  # From a minute to two years.
informative = (seconds > 43_200) & (seconds < 172_800)
y = scatter(x[edge_index[0]] * informative[:, None], edge_index[1], dim_size=500)

decay, conv = FourierDecay(), GraphConv(1, 1)
torch.nn.init.ones_(conv.lin_rel.weight)
optimizer = torch.optim.Adam([*decay.parameters(), *conv.parameters()], lr=0.03)
for _ in range(150):
    edge_weight = decay(log_gap(seconds)).squeeze(1)
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(conv(x, edge_index, edge_weight), y).backward()
    optimizer.step()

peak_hours = seconds[edge_weight.argmax()].item() / 3600
print(f"The learned weight peaks at {peak_hours:.0f} hours")
