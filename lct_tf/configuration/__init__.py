"""From the options that were given to a run's configuration, data and splits."""
