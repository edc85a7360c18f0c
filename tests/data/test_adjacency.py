import torch
from hypothesis import given

from graphrec.data import Events
from graphrec.data.adjacency import Adjacency
from graphrec.loader.grid import ScoreGrid
from tests.helpers import edge_index, edge_lists, graph_of


@given(edge_lists)
def test_rows_and_their_complements(pairs):
    adjacency = Adjacency(*edge_index(pairs + pairs[:3]), (8, 8))
    for row in range(8):
        present = sorted(col for r, col in pairs if r == row)
        absent = [col for col in range(8) if col not in present]
        assert adjacency.col[adjacency.entries(torch.tensor([row]))[1]].tolist() == present
        rows = torch.full((len(absent),), row)
        assert adjacency.absent(rows, torch.arange(len(absent))).tolist() == absent


def test_absent_columns_are_drawn_uniformly():
    adjacency = Adjacency(*edge_index([(0, 0), (0, 3), (1, 1)]), (2, 5))
    draws = adjacency.sample_absent(
        torch.zeros(9000, dtype=torch.long), torch.Generator().manual_seed(0)
    )
    torch.testing.assert_close(
        draws.bincount() / 9000, torch.tensor([0, 1, 1, 0, 1]) / 3, atol=0.02, rtol=0
    )


@given(edge_lists)
def test_cells_agree_with_a_search(pairs):
    row, item = edge_index([*pairs, (1, -1)])
    shared = torch.tensor([7, 2, 2, 0])
    queries = Events.of(graph_of([(0, 0, 0)])).queries(torch.zeros(8, dtype=torch.long), 1)
    for candidates in (shared, (shared + torch.arange(8)[:, None]) % 8):
        cells = ScoreGrid(queries, candidates, 8)
        counts = cells.grid(cells.find(row, item)[1].bincount(minlength=len(cells)))
        listed = candidates.expand(8, -1).tolist()
        assert counts.tolist() == [[pairs.count((r, c)) for c in listed[r]] for r in range(8)]
