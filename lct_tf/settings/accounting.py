"""Finds what would reach a private run's weights without being counted in its epsilon."""

from lct_tf.settings import Settings


def unaccounted(settings: Settings) -> str | None:
    """Says why a run with noise has no privacy guarantee, or returns None if it has one."""
    aggregation, values = settings.aggregation, settings.values()
    for name in "start", "teacher":
        if values[name] and not aggregation.public_start:
            return f"the --{name} run learned from images that are not known to be public"
    if settings.scoring.is_selective:
        return f"--keep={settings.scoring.keep} chooses the weights by scores that have no noise"
    # Simulated clients are made up after these draws, and so cannot disturb them.
    if aggregation.epsilon or settings.partition.partition == "natural":
        for name in filter(values.get, ("most_images", "label_noise", "image_noise")):
            return f"under --{name}, removing one image changes what is drawn for the others"
    return None
