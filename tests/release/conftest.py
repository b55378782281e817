import functools

import pytest

from tests.release.recordings import Recording


@pytest.fixture(scope="session")
def recording_of(tmp_path_factory):
    """Gives one working copy of a release, so that runs with the same model share a plan."""
    return functools.cache(lambda release: Recording.of(release, tmp_path_factory.mktemp(release)))
