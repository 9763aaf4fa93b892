"""Judge a river model on its latest 500 events, with labels that come 50 events late."""

from river import datasets, evaluate, linear_model, metrics, preprocessing, utils

from streameval.river import KS, ROCAUC, AveragePrecision

model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
recent = utils.Rolling(
    metrics.base.Metrics,
    window_size=500,
    metrics=[metrics.Accuracy(), ROCAUC(), KS(), AveragePrecision()],
)
print(evaluate.progressive_val_score(datasets.Phishing(), model, recent, delay=50))
