"""A graph and its labels in one safetensors file. Nothing is pickled."""

import json
from dataclasses import fields
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch_geometric.data import HeteroData

from graphrec.data.labels import Labels
from graphrec.data.schema import settings_of


def write_graph(path: Path, graph: HeteroData, labels: Labels) -> None:
    """Saves the node counts, the edge types' tensors, ``ties``, ``negatives`` and the labels."""
    tensors = {
        json.dumps([*edge_type, key]): tensor.contiguous().clone()
        for edge_type in graph.edge_types
        for key, tensor in graph[edge_type].items()
    }
    if "negatives" in graph:
        tensors["negatives"] = graph.negatives.contiguous()
    header = {
        "nodes": {kind: graph[kind].num_nodes for kind in graph.node_types},
        "settings": settings_of(graph),
        "labels": {field.name: getattr(labels, field.name) for field in fields(labels)},
    }
    tensors["header"] = torch.frombuffer(bytearray(json.dumps(header).encode()), dtype=torch.uint8)
    save_file(tensors, path)


def read_graph(path: Path) -> tuple[HeteroData, Labels]:
    tensors = load_file(path)
    header = json.loads(tensors.pop("header").numpy().tobytes())
    graph = HeteroData()
    graph.stores[0].update(header.get("settings") or {"ties": header["ties"]})  # Formats 1 and 2.
    for kind, count in header["nodes"].items():
        graph[kind].num_nodes = count
    if "negatives" in tensors:
        graph.negatives = tensors.pop("negatives")
    for name, tensor in sorted(tensors.items()):
        *edge_type, key = json.loads(name)
        graph[tuple(edge_type)][key] = tensor
    return graph, Labels(**header["labels"])
