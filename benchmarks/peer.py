"""What one would write instead: a FastAPI route that feeds river's ROCAUC and stores nothing."""

import json

from fastapi import FastAPI, Request
from river.metrics import ROCAUC

app, metric = FastAPI(), ROCAUC()


@app.post("/api/v1/events")
async def events(request: Request):
    lines = (await request.body()).splitlines()
    for event in map(json.loads, lines):
        metric.update(event["label"], event["score"])
    return {"accepted": len(lines)}


@app.get("/auc")
async def auc():
    return float(metric.get())
