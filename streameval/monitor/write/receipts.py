"""What a sender is told of the join: the fates of its own rows, and what looks like a mistake."""

from collections import defaultdict
from collections.abc import Mapping
from difflib import get_close_matches
from itertools import compress

import numpy as np

from streameval.config import Config
from streameval.errors import shown
from streameval.events.account import Account
from streameval.events.batch import Batch
from streameval.monitor.write.join import Fate, Fates
from streameval.monitor.write.model_writer import MAX_SPREAD, ModelWriter
from streameval.monitor.write.segments import likeness
from streameval.report import Note
from streameval.stats import whole_numbers

_TOO_HEAVY = (
    f"its weight is over {MAX_SPREAD:,.0f} times the model's usual one, so that changing its label "
    "would spoil the other counts: mend the weight, or send the event labelled and with no id"
)


def count_fates(account: Account, batch: Batch, fates: Fates | None) -> None:
    if fates is None:
        account.accepted += len(batch)
        return
    counts = np.bincount(fates, minlength=len(Fate)).tolist()
    account.accepted += len(batch) - counts[Fate.DUPLICATE] - counts[Fate.TOO_HEAVY]
    account.duplicates += counts[Fate.DUPLICATE]
    account.joined += counts[Fate.JOINED]
    account.corrected += counts[Fate.CORRECTED]
    account.waiting += counts[Fate.WAITING]
    if counts[Fate.TOO_HEAVY]:
        examples = ((int(line), _TOO_HEAVY) for line in batch.lines[fates == Fate.TOO_HEAVY])
        account.reject("weight_invalid", batch.model, counts[Fate.TOO_HEAVY], examples)


class Teller:
    """Keeps the account of one submission through a commit."""

    def __init__(self, decoded: Account) -> None:
        self.account = Account()
        self.account.add(decoded)
        self._parts: defaultdict[str, list[tuple[Batch, Fates]]] = defaultdict(list)

    def add(self, batch: Batch, fates: Fates | None) -> None:
        count_fates(self.account, batch, fates)
        if fates is not None:
            self._parts[batch.model].append((batch, fates))

    def close(self, models: Mapping[str, ModelWriter], config: Config) -> None:
        """A row no longer waits if a later row of the same submission has joined it."""
        for model, parts in self._parts.items() if self.account.waiting else ():
            if joined := set(_ids(parts, Fate.JOINED)):
                self.account.waiting -= len(joined.intersection(_ids(parts, Fate.WAITING)))
            elif strays := sum(
                np.count_nonzero(np.isnan(b.scores[f == Fate.WAITING])) for b, f in parts
            ):
                self._note_strays(models[model], int(strays), models, config)

    def _note_strays(
        self,
        model_writer: ModelWriter,
        rows: int,
        models: Mapping[str, ModelWriter],
        config: Config,
    ) -> None:
        if model_writer.counters.last_prediction is None:
            others = [name for name, each in models.items() if each.counters.last_prediction]
            message = no_predictions(model_writer.name, others, config)
            self.account.note(Note("no_predictions", rows, message, model_writer.name))
        elif examples := model_writer.counters.id_examples():
            message = f"no label found its prediction; {examples}"
            self.account.note(Note("unmatched_labels", rows, message, model_writer.name))


def no_predictions(model: str, others: list[str], config: Config) -> str:
    by_likeness = {likeness(name): name for name in others}
    near = get_close_matches(likeness(model), by_likeness, n=1)
    guess = f" (did you mean {shown(by_likeness[near[0]])}?)" if near else ""
    return (
        f"the model {shown(model)} has labels, but no row has had a score{guess}: check the "
        f"model's name, and that the scores are in {shown(config.fields.score)}"
    )


def _ids(parts: list[tuple[Batch, Fates]], fate: Fate) -> list[str | None]:
    ids = [
        each
        for batch, fates in parts
        for each in compress(batch.ids or (), (fates == fate).tolist())
    ]
    return whole_numbers.keys(ids)
