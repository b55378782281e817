"""A site's splits from run to run, also where the first release kept no record of them."""

import os
import shutil
import time

import pytest

from lct_tf import InputError
from lct_tf.backends.sites.audit_log import note_sent
from lct_tf.backends.sites.local_data import LocalData, load
from lct_tf.backends.sites.messages import Payload
from lct_tf.backends.sites.packing import packed
from lct_tf.backends.sites.site_data import SiteData
from lct_tf.report.tables import write_csv
from lct_tf.settings import DataSettings, SiteSettings
from tests.sites.test_agreement import TERMS as FIRST_TERMS
from tests.sites.test_updates import write_images

FIRST = FIRST_TERMS | {"reader_version": 1}
TERMS = FIRST_TERMS | {"reader_version": 2, "group_duplicates": True, "earlier_runs": {}}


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


def update_of(run, terms, class_counts=(16, 16)):
    return TERMS | {
        "seed": 5,
        "earlier_runs": {run: terms},
        "took_part": {run: list(class_counts)},
    }


def keeps(before, after):
    return all(old <= new for old, new in zip(numbers(before), numbers(after), strict=True))


def as_first_release(folder):
    """Leaves what that release did, which is the line in sent.log."""
    local = LocalData.drawn(load(DataSettings(str(folder / "data")), FIRST), False, FIRST)
    (folder / "out").mkdir(exist_ok=True)
    note_sent(folder / "out" / "sent.log", packed(Payload("describe", {}, local.described())))
    return local


def add_later(folder, new):
    write_images(folder / "data", new)
    for number in new:
        [path] = folder.glob(f"data/*/{number}.png")
        os.utime(path, (time.time() + 60,) * 2)


@pytest.mark.parametrize("options", [{}, {"resplit": True}, {"out": "new", "name": "renamed"}])
def test_splits_last_through_an_update_and_a_restart(options, site, tmp_path):
    site().memory.keep("january", before := site().hold(TERMS, "january"))
    write_images(tmp_path / "data", range(100, 120))
    earlier = {"earlier": str(tmp_path / "out")} if "out" in options else {}
    own, terms = site(**options, **earlier), update_of("january", TERMS)
    assert not own.describe(terms)["has_forgotten"]
    own.memory.keep("february", after := own.hold(terms, "february"))
    assert keeps(before, after)
    assert len(after.partition.test) == 12

    for january in list(tmp_path.rglob("january*")):
        shutil.rmtree(january)
    assert numbers(site(**options).hold(terms, "february")) == numbers(after)


def test_splits_last_at_another_image_size(site):
    site().memory.keep("january", before := site().hold(TERMS, "january"))
    after = site().hold(update_of("january", TERMS | {"image_size": 8}) | {"image_size": 6})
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


def test_the_first_releases_splits_are_recovered_after_images_were_added(site, tmp_path):
    before = as_first_release(tmp_path)
    add_later(tmp_path, range(100, 120))
    terms = update_of("january", FIRST)
    assert site("new").describe(terms)["has_forgotten"]
    assert not site().describe(terms)["has_forgotten"]
    assert keeps(before, site().hold(terms, "february"))


def test_they_are_not_guessed_where_an_image_was_replaced(site, tmp_path):
    as_first_release(tmp_path)
    (tmp_path / "data" / "cat" / "0.png").unlink()
    add_later(tmp_path, [100])
    assert (own := site()).describe(update_of("january", FIRST))["has_forgotten"]
    assert "cannot tell which images" in own.warnings[0]


@pytest.mark.parametrize("was_read", [False, True])
def test_a_run_of_the_first_release_goes_on_without_what_it_skipped(was_read, site, tmp_path):
    if was_read:  # It had been mended, and skipped.csv was left as it was.
        write_images(tmp_path / "data", [100])
    before = as_first_release(tmp_path)
    write_images(tmp_path / "data", [100])
    write_csv(tmp_path / "out" / "skipped.csv", ("file", "reason"), [("cat/100.png", "damaged")])
    for _ in range(2):
        assert numbers(site().hold(FIRST, "january")) == numbers(before)


def test_a_private_run_may_not_build_on_one_that_trained_on_the_sites_images(site):
    site().memory.keep("earlier", site().hold(TERMS))
    private = TERMS | {"is_private": True}
    site().hold(private)
    with pytest.raises(InputError, match="would void its --noise_multiplier"):
        site().hold(private | {"earlier_runs": {"earlier": TERMS}})
