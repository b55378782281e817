"""Coordinate training across real sites, whose images never leave them."""

import lct_tf
from lct_tf.settings import SERVE_OPTIONS

from .command import Command
from .text import describe_result

_NOTES = """\
  lct serve --sites=north,centre,south --classes=normal,pneumonia --address=hub.example.org:9092

It writes an invitation for each site, which then runs lct join. See docs/sites.md."""

COMMAND = Command(
    "serve",
    __doc__,
    SERVE_OPTIONS,
    notes=_NOTES,
    common="sites classes address image_size model algorithm rounds quorum deadline secure_sum out",
    call=lambda **flags: lct_tf.serve(**flags),
    describe=lambda result: describe_result(result) if result else "Done.",
    to_json=lambda result: result and result.to_json(),
    resumes=True,
)

if __name__ == "__main__":
    COMMAND.run()
