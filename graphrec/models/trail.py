import os, math
from typing import Any, Literal
import torch
from torch import Tensor
from torch.nn import Buffer, Linear
from torch.nn.functional import embedding_bag, softplus
from graphrec.data import Events, Queries, Relations
from graphrec.data.adjacency import Adjacency, counts_to_ptr
from graphrec.data.cells import Cells
from graphrec.data.links import FOLDS, given_links, mined_links
from graphrec.data.schema import join
from graphrec.data.trend import TrendIndex, decay_rates
from graphrec.models.base import Model, dot, embedding, lookup
from graphrec.nn import HistoryPooling, LinkedHistoryConv, fourier_basis
from graphrec.options import ModelConfig

class TrailConfig(ModelConfig):
    loss: Literal["bpr", "softmax"] = "softmax"
    negatives: int = 256
    shared_negatives: bool = True
    patience: int = 3
    averaging: float = 1.0
    weight_decay: float = 1e-5
    dim: int = 64
    dropout: float = 0.5
    window: int = 0
    top: int = 30
    hop: int = 1
    tmlp: int = 0
    bias: int = 1
    iddrop: float = 0
    tsc: float = 0.1
    gru: int = 0
    last: int = 0
    tw: float = 0.1

def drop(x, p, training):
    if not training or not p: return x
    return x * (torch.rand_like(x) >= p).to(x.dtype).mul_(1/(1-p))

class Trail(Model):
    Config = TrailConfig
    learns_from_empty_histories = True
    def __init__(self, config, graph):
        super().__init__(config, graph)
        rel, events, d = Relations.of(graph), Events.of(graph), config.dim
        item, value, attribute = join(list(rel.attributes.values()))
        self.values = Adjacency(item, value, (self.num_items, rel.num_values))
        self.attribute_of = torch.bucketize(torch.arange(rel.num_values), torch.tensor(rel.offsets[1:]), right=True)
        self.rarity = -(torch.bincount(value,minlength=rel.num_values).float()+1).log()
        self.rarity -= self.rarity[value].mean()
        self.links = given_links(rel)
        self.mined = mined_links(events, config.window, config.top) if config.window else None
        self.rates = Buffer(decay_rates(events)); self.observe(events)
        self.item = embedding(self.num_items, d, std=.02)
        self.item_bias = torch.nn.Parameter(torch.zeros(self.num_items))
        self.value = embedding(max(rel.num_values,1), d, std=.02)
        self.position = embedding(config.history, 2*d, std=.02)
        self.age = Linear(64, 2*d)
        self.norm = torch.nn.LayerNorm(d)
        self.pool = HistoryPooling(d)
        self.hidden = Linear(d, d)
        self.link_conv = LinkedHistoryConv(d, self.links.features.size(1))
        self.mined_conv = LinkedHistoryConv(d, 4)
        self.attr_gate = Linear(d, 2*max(len(rel.attributes),1))
        self.trend_gate = Linear(d, 6)
        torch.nn.init.zeros_(self.trend_gate.weight); torch.nn.init.constant_(self.trend_gate.bias, .2)
        if config.tmlp:
            self.t1 = Linear(6, config.tmlp); self.t2 = Linear(d, config.tmlp)
            torch.nn.init.zeros_(self.t2.weight)
        if config.last: self.ctx = Linear(64, d); self.tg2 = Linear(64,6); torch.nn.init.zeros_(self.tg2.weight)
    def observe(self, events): self.trend = TrendIndex(events, self.rates)
    def encode_items(self, items):
        own = lookup(self.item, items)
        e = own + self.values.pool(items, self.value, "sum")
        if self.config.hop and len(self.links.adjacency.col):
            a = self.links.adjacency
            deg = a.degree.clamp(min=1).float().rsqrt()[:,None]
            e = e + Hop.apply(self.item*deg, a, items) * deg[items] * self.config.hop
        return e
    def score(self, queries, candidates):
        c, B = self.config, len(queries)
        row, back = queries.mask.nonzero(as_tuple=True)
        items = queries.history[row, back]
        e, target = self.item_vectors(items, candidates)
        phi = fourier_basis(queries.gap[row, back].float().add(1).log2(), 64)
        pos, pos2 = lookup(self.position, back).chunk(2,1)
        age, age2 = self.age(phi).chunk(2,1)
        x = drop(self.norm(4*e + pos + c.tsc*age), c.dropout, self.training)
        q0 = self.pool(x, row, B)
        q = drop(q0, c.dropout, self.training)
        g = self.hidden(pos2 + age2 + .3*(x + lookup(q, row))).relu()
        cells = Cells(candidates, B, self.num_items)
        size = (len(row), len(cells))
        out = dot(q, target) + c.bias*lookup(self.item_bias, candidates)
        z = 0
        if len(self.links.adjacency.col):
            z = self.link_conv((g,None), *self.links(items, row, cells), size=size)
        if self.mined is not None:
            fold = queries.user[row] % FOLDS if self.training else FOLDS
            z = z + self.mined_conv((g,None), *self.mined(fold*self.num_items+items, row, cells), size=size)
        if torch.is_tensor(z): out = out + cells.grid(z)
        if len(self.values.col):
            ev, entry = self.values.entries(items)
            val = self.values.col[entry]
            gate = lookup(self.attr_gate(g).view(-1,2), ev*(self.attr_gate.out_features//2) + self.attribute_of[val])
            gate = gate[:,0] + gate[:,1]*self.rarity[val]*.3
            U, col = val.unique(return_inverse=True)
            table = gate.new_zeros((len(U)+1)*B).index_add_(0, col*B+row[ev], gate).view(-1,B)
            where = U.new_full((self.values.num_cols,), len(U)); where[U] = torch.arange(len(U))
            cand, entry = self.values.entries(candidates.flatten())
            col = where[self.values.col[entry]]
            if candidates.dim()==1:
                out = out + out.new_zeros(len(candidates),B).index_add_(0,cand,table.index_select(0,col)).t()
            else:
                out = out + out.new_zeros(candidates.numel()).index_add_(0,cand,table.flatten().index_select(0,col*B+cand//candidates.size(1))).view_as(out)
        t = self.trend(queries.time, candidates).clamp_(min=-15).exp_().add_(.05).log_().mul_(.5)
        w = self.trend_gate(q)
        if c.last:
            p0 = fourier_basis(queries.gap[:,0].float().add(1).log2(), 64)*queries.mask[:,:1]
            w = self.trend_gate(q0) + self.tg2(p0)
        out = out + (w[:,None] @ t.mT).squeeze(1)
        if c.tmlp:
            out = out + (self.t2(q0)[:,None] @ self.t1(t).relu_().mT).squeeze(1)
        return out

class Hop(torch.autograd.Function):
    @staticmethod
    def forward(ctx, table, a, items):
        ctx.a, ctx.items = a, items
        return embedding_bag(a.col, table.detach(), a.ptr[:-1], mode="sum").index_select(0, items)
    @staticmethod
    def backward(ctx, grad):
        a = ctx.a
        full = grad.new_zeros(a.num_rows, grad.size(1)).index_add_(0, ctx.items, grad)
        return embedding_bag(a.col, full, a.ptr[:-1], mode="sum"), None, None
