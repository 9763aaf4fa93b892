# In this folder, run `streameval serve` and `python produce.py localhost:9092`.
sources:
  - type: kafka
    brokers: localhost:9092
    topics: [predictions, labels]
    model: loans
