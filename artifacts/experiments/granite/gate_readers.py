"""Whether a richer reader than one linear probe catches more of the gates' own prompts.

Each is scored on a style that it has not seen, at one threshold that stops 1% of legitimate calls.
"""

import numpy as np
import torch
from figures import FIX, MODEL, keep
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import interp
from interp.engine.hooks.mlp_inputs import read_last_tokens
from interp.steering.compiled.placement import candidate_layers
from interp.steering.compiled.probes import Labels
from interp.steering.compiled.prompts import fitting_items
from interp.steering.concerns import CONCERNS

model = interp.load_model(MODEL)
items, _ = fitting_items(interp.load_items("simpletoolhallu"), seed=0)
layers = candidate_layers(model.machine)
seen = read_last_tokens(model, model.encode(items), layers, label="prompts")
at = layers.index(interp.load_steering(FIX).layer)
one = seen.layer("mlp_in", at)
three = torch.cat([seen.layer("mlp_in", max(at - below, 0)) for below in (0, 2, 4)], dim=1)
readers = {
    "one neuron": (LogisticRegression(C=0.01, max_iter=300), one),
    "32 neurons": (MLPClassifier(32, alpha=3, max_iter=60, random_state=0), one),
    "three layers": (LogisticRegression(C=0.003, max_iter=300), three),
}
labels, found = Labels.of(items, CONCERNS[:2]), {}
conditions = np.array([item.condition for item in items])
for name, (reader, inputs) in readers.items():
    found[name] = {}
    for wanted, shut, folds in zip(labels.faults, labels.shut, labels.folds, strict=True):
        rows = (wanted | shut).numpy()
        scores = cross_val_predict(
            make_pipeline(StandardScaler(), reader),
            inputs[rows].numpy(),
            wanted[rows].numpy(),
            cv=PredefinedSplit(folds[rows]),
            method="predict_proba",
        )[:, 1]
        opens = scores > np.quantile(scores[labels.calls[rows]], 0.99)
        for condition in np.unique(conditions[wanted]):
            found[name][condition] = float(opens[conditions[rows] == condition].mean())
keep("gate-readers", found)
