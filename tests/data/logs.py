import random

from tests.helpers import graph_of

START, END = 1_672_531_200, 1_735_689_600  # The years 2023 and 2024.


def shop_rows(users=100, each=10):
    """Random events with no repeats. Item 199 is left for a test's own rows."""
    rng = random.Random(0)
    return [
        (user, item, rng.randrange(START, END))
        for user in range(users)
        for item in rng.sample(range(199), each)
    ]


def shop(rows):
    """A graph with the defaults of a user's own table."""
    graph = graph_of(rows, "together", max(row[0] for row in rows) + 1, 200)
    graph.holdout = "time"
    return graph
