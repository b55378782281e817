"""At real sites too, names stay in `local/`, and a site's records are its owner's alone."""

import concurrent.futures

import lct_tf
from tests import leaks


def test_no_name_leaves_a_sites_local_folder(threads, tmp_path):
    options = {"model": leaks.write_model(tmp_path), "algorithm": "scaffold", "rounds": 2}
    with leaks.usual_umask():
        hub = threads.serve("run", classes="ill,well", **options)
        sites = [
            threads.join(
                site,
                **leaks.write_clinic(tmp_path / "data" / site, patients),
                patient_pattern=f"{leaks.MARKER}[0-9]+",
                client_column="none",
                code=tmp_path / "linear.py",
            )
            for site, patients in (("a", range(8)), ("b", range(8, 16)))
        ]
        for each in concurrent.futures.as_completed([hub, *sites]):
            each.result()

    assert leaks.marked_files(tmp_path / "run", private=()) == []
    assert leaks.open_to_others(tmp_path / "run") == []
    assert any(leaks.MARKER in warning for warning in sites[0].result()["warnings"])
    assert leaks.open_to_others(tmp_path / "cache", False) == []
    for folder in tmp_path / "a", tmp_path / "b":
        assert leaks.marked_files(folder) == leaks.open_to_others(folder) == []
        assert {"skipped.csv", "warnings.txt"} <= set(leaks.marked_files(folder / "local"))
    assert lct_tf.evaluate_run(tmp_path / "a")["examples"] == 12
