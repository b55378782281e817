"""A site's splits from run to run."""

import shutil

import pytest

from lct_tf import InputError
from lct_tf.backends.sites.site_data import SiteData
from lct_tf.settings import DataSettings, SiteSettings
from tests.sites.test_agreement import TERMS
from tests.sites.test_updates import write_images


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Starts the site afresh at each call."""
    monkeypatch.setenv("LCT_CACHE", str(tmp_path / "cache"))
    write_images(tmp_path / "data", range(40))
    data = DataSettings(str(tmp_path / "data"))

    def started(out="out", name="a", **options):
        (tmp_path / out).mkdir(exist_ok=True)
        return SiteData(data, SiteSettings(**options), tmp_path / out, name)

    return started


def numbers(local):
    """Gives those of the training images, and those of the test images."""
    first_pixels = local.dataset.image_file.map()[:, 0, 0, 0]
    return set(first_pixels[local.partition.train]), set(first_pixels[local.partition.test])


def update_of(run):
    return TERMS | {"seed": 5, "earlier_runs": [run], "took_part": [run]}


def keeps(before, after):
    return all(old <= new for old, new in zip(numbers(before), numbers(after), strict=True))


@pytest.mark.parametrize("options", [{}, {"resplit": True}, {"out": "new", "name": "renamed"}])
def test_splits_last_through_an_update_and_a_restart(options, site, tmp_path):
    site().memory.keep("january", before := site().hold(TERMS, "january"))
    write_images(tmp_path / "data", range(100, 120))
    earlier = {"earlier": str(tmp_path / "out")} if "out" in options else {}
    own, terms = site(**options, **earlier), update_of("january")
    assert not own.describe(terms)["has_forgotten"]
    own.memory.keep("february", after := own.hold(terms, "february"))
    assert keeps(before, after)
    assert len(after.partition.test) == 12

    for january in list(tmp_path.rglob("january*")):
        shutil.rmtree(january)
    assert numbers(site(**options).hold(terms, "february")) == numbers(after)


def test_splits_last_at_another_image_size(site):
    site().memory.keep("january", before := site().hold(TERMS, "january"))
    after = site().hold(update_of("january") | {"image_size": 6})
    assert after.partition.test.tolist() == before.partition.test.tolist()


def test_a_run_from_scratch_draws_by_its_own_seed(site):
    site().memory.keep("january", before := site().hold(TERMS, "january"))
    assert not keeps(before, site().hold(TERMS | {"seed": 5}, "other"))


def test_an_identical_image_in_two_classes_is_named(site, tmp_path):
    shutil.copy(tmp_path / "data" / "cat" / "0.png", tmp_path / "data" / "dog" / "copy.png")
    (own := site()).describe(TERMS)
    [warning] = own.warnings
    assert "identical to one of another class" in warning
    assert "copy.png" in warning


def test_a_site_without_a_record_of_an_earlier_run_says_so(site):
    assert (own := site()).describe(update_of("january"))["has_forgotten"]
    assert "cannot tell which images" in own.warnings[0]


@pytest.mark.parametrize("has_table", [True, False])
def test_a_run_keeps_its_images_while_others_come(has_table, site, tmp_path):
    site().memory.keep("january", before := site().hold(TERMS, "january"))
    for table in [] if has_table else list(tmp_path.rglob("table_*.npz")):
        table.unlink()
    write_images(tmp_path / "data", range(100, 120))
    after = (own := site()).hold(TERMS, "january")
    assert numbers(after) == numbers(before)
    assert after.dataset.fingerprint == before.dataset.fingerprint
    assert "now has 20 new images" in own.warnings[0]
    assert own.images(after, TERMS | {"image_shape": (8, 8, 1)}, (6, 6, 1)).shape[:2] == (40, 6)


def test_a_private_run_may_not_build_on_one_that_trained_on_the_sites_images(site):
    site().memory.keep("earlier", site().hold(TERMS))
    private = TERMS | {"is_private": True}
    site().hold(private)
    with pytest.raises(InputError, match="would void its --noise_multiplier"):
        site().hold(private | {"earlier_runs": ["earlier"]})
