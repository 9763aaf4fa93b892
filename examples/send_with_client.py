"""Report predictions as they are made, and their labels later.

Start `streameval serve` first. STREAMEVAL_URL names a monitor at another address.
"""

import random

from streameval import Client

random.seed(1)
scores = {f"loan-{number}": random.betavariate(1, 3) for number in range(2000)}

with Client() as client:
    for loan, score in scores.items():
        client.observe(model="credit", id=loan, score=score)
    for loan, score in scores.items():
        client.observe(model="credit", id=loan, label=random.random() < score)

print(client.counts)
