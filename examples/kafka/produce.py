"""Scores go to one topic and outcomes to another. The monitor joins them by id."""

import json
import random
import sys
import uuid

from confluent_kafka import Producer

if len(sys.argv) != 2:
    sys.exit("usage: python produce.py BROKER:PORT")
producer = Producer({"bootstrap.servers": sys.argv[1]})

for _ in range(5000):
    loan, score = uuid.uuid4().hex, random.betavariate(1, 3)
    producer.produce("predictions", json.dumps({"id": loan, "score": score}))
    producer.produce("labels", json.dumps({"id": loan, "label": random.random() < score}))
if producer.flush(30):
    sys.exit(f"{sys.argv[1]} did not take the messages")
