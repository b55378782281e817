"""A run's files for the phone: each is made and checked before any is written."""

import dataclasses
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lct_tf import files
from lct_tf.errors import RunError
from lct_tf.export import checks
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import ExportSettings
from lct_tf.settings.running import FORMATS
from lct_tf.trees import Arrays

if TYPE_CHECKING:
    from lct_tf.federated.exporting import Exporter

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Export:
    content: bytes
    golden: dict[str, Any]
    figures: dict[str, Any]


def checked_exports(
    folder: RunFolder,
    exporter: "Exporter",
    settings: ExportSettings,
    tally_of: Callable[[str, bytes], Arrays],
) -> dict[str, Export]:
    """What was asked for, and again any format that the folder has, so that none goes stale."""
    from lct_tf.export.golden import golden_cases
    from lct_tf.export.interpreter import PhoneModel
    from lct_tf.export.timing import running_costs

    exports = {}
    for form in FORMATS:
        if form not in settings.formats and not folder.exported_file(form).exists():
            continue
        _log.info("Exporting as %s, and checking it in LiteRT on the test images.", form)
        content = exporter.export(form)
        counts = tally_of(form, content)  # First, in workers: LiteRT aborts on absurd scales.
        if not PhoneModel(content).takes_plain_pixels:
            raise RunError(
                f"The {form} model does not take plain 0-255 pixels. It was not written."
            )
        checks.check_tally(form, counts, settings.max_int8_drop)
        figures = {
            "file": folder.exported_file(form).name,
            "bytes": len(content),
            "accuracy": float(counts["hits"] / counts["answers"].sum()),
            "agreement": float(counts["agreements"] / counts["answers"].sum()),
            "calibration": exporter.calibration if form in ("int8", "integer") else None,
        }
        exports[form] = Export(content, golden_cases(content), figures | running_costs(content))
    return exports


def write_exports(folder: RunFolder, exports: dict[str, Export]) -> None:
    for form, export in exports.items():
        files.write_bytes(folder.exported_file(form), export.content)
        files.write_json(folder.golden_file(form), export.golden, indent=None)
    folder.save_json(folder.exports_file, {form: each.figures for form, each in exports.items()})
