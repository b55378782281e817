"""From a dataset's name or path to arrays, splits and clients."""
