"""Take part in a coordinator's run with this site's own images."""

from pathlib import Path
from typing import Any

import lct_tf
from lct_tf.report.wording import SCORE_TITLES, score
from lct_tf.settings import JOIN_OPTIONS

from .command import Command
from .text import judged, listing, number, paragraphs, privacy_rows, run_folder, score_rows, table

_NOTES = """\
  lct join north.invitation --dataset=scans

INVITATION is the file that the coordinator's lct serve wrote for this site."""

_SCORES = "accuracy", "balanced_accuracy", "auc"


def describe(result: dict[str, Any]) -> str:
    record = str(Path(result["folder"], "sent.log"))
    facts = [("Model", result["model_file"]), ("What was sent", record)]
    if (report := Path(result["folder"], "report.html")).exists():
        facts.append(("Report", str(report)))
    if own := result.get("personal_model"):
        facts.insert(1, ("Personal model", f"{own['model_file']} ({number(own['int8_accuracy'])})"))
    if counted := result["counted"]:
        facts.insert(0, ("Counted", f"in {counted['rounds']} of {counted['of_rounds']} rounds"))
    facts += privacy_rows(result.get("privacy"))
    if not result["federated"]:
        return listing(facts)
    both = result["alone"] or {}, result["federated"]
    rows = [["In float, without a threshold", "Alone", "Federated"]]
    for name in _SCORES:
        rows.append([SCORE_TITLES[name], *(score(each.get(name), name) for each in both)])
    scores = run_folder(result["folder"]).scores() or {}
    own_images = [("Own test images", f"{both[1]['examples']:,}")]
    shipped = listing(own_images + (score_rows(scores) if scores else []))
    return paragraphs(judged(scores), shipped, table(rows), listing(facts))


COMMAND = Command(
    "join",
    __doc__,
    JOIN_OPTIONS,
    notes=_NOTES,
    common="dataset labels patient_column address secure_sum workers out",
    required="dataset",
    operands="INVITATION",
    call=lambda invitation, **flags: lct_tf.join(invitation, **flags),
    describe=describe,
    resumes=True,
)

if __name__ == "__main__":
    COMMAND.run()
