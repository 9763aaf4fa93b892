"""A model server that only logs. The monitor follows the log as Python rotates it."""

import json
import logging
import random
from logging.handlers import RotatingFileHandler

log = logging.Logger("predictions")
log.addHandler(RotatingFileHandler("predictions.log", maxBytes=50_000, backupCount=9))

for _ in range(5000):
    score = random.betavariate(1, 3)
    log.info(json.dumps({"score": score, "label": random.random() < score}))
