"""Words what a phone's owner is told, and agrees to, before anything is sent."""

from lct_tf.federated.tasks import registry
from lct_tf.settings import AggregationSettings

_KINDS = {
    "counts": "How many photographs you have in each class.",
    "updates": "In each round, the change to the model that your photographs call for. From a "
    "few photographs, an expert may be able to rebuild a rough likeness.",
    "sums": "Sums of what the model sees in your photographs, class by class. With only one or "
    "two in a class, they say much about those.",
    "shapes": "If you train on 100 photographs or more: their average pattern of light and "
    "dark in 8 by 8 blocks, and how it varies.",
    "scores": "Counts of the model's right and wrong answers, and how sure it was.",
    "ranges": "How high and low the numbers in the model go.",
}


def disclosures(aggregation: AggregationSettings) -> dict[str, str]:
    """Gives a sentence for each kind of answer that the run may ask for."""
    told = {name: task.on_phones.tells for name, task in registry().items() if task.on_phones}
    sentences = _KINDS | {name: each for name, each in told.items() if each not in _KINDS}
    withheld = dict.fromkeys(("sums", "shapes"), aggregation.is_guarded)
    withheld |= dict.fromkeys(("shapes", "ranges"), True) if aggregation.privacy_flag else {}
    return {kind: sentence for kind, sentence in sentences.items() if not withheld.get(kind)}
