"""PyG transforms for any ``HeteroData`` that follows the graph schema, and networkx views."""

from graphrec.transforms.category_relations import CategoryRelations
from graphrec.transforms.co_occurrence import CoOccurrence
from graphrec.transforms.k_core import KCore
from graphrec.transforms.shared_attribute import SharedAttribute
from graphrec.transforms.to_networkx import category_graph, item_neighbourhood
from graphrec.transforms.transitions import Transitions

__all__ = [
    "CategoryRelations",
    "CoOccurrence",
    "KCore",
    "SharedAttribute",
    "Transitions",
    "category_graph",
    "item_neighbourhood",
]
