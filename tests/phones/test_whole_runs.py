"""`lct serve --phones` with pages in Chromium and the Kotlin library on the JVM."""

import concurrent.futures
import contextlib
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.phones.coordinator import Serving
from lct_tf.data import pixels
from lct_tf.data.decoding import read_picture
from lct_tf.data.depth import Depth
from lct_tf.export.interpreter import PhoneModel
from lct_tf.runs.folder import RunFolder
from tests.android import jvm
from tests.phones import holdings
from tests.phones.browser import Coordinator, Phone, chromium, needs_browser

pytestmark = [needs_browser, jvm.needs_kotlin]

NAMES = ["<script>", "=b", "c & d", "dé", "e"]
SGD = {"optimizer": "sgd", "algorithm": "fedavg", "shift": 0, "solve_head": False}


@pytest.fixture
def stage(tmp_path):
    """Gives a browser, and threads for the Kotlin client."""
    jvm.build()
    with chromium() as browser, concurrent.futures.ThreadPoolExecutor() as threads:
        yield browser, threads


def digit_files(folder, each):
    paths = []
    for label, images in enumerate(holdings.digits_by_class(each)):
        paths.append([folder / f"private-{label}-{n:03}.png" for n in range(len(images))])
        for image, path in zip(images, paths[-1], strict=True):
            Image.fromarray(image).save(path)
    return paths


def prepared(paths, side):
    return [
        np.stack([pixels.fit_image(read_picture(p, Depth())[0], (side, side), 0.35) for p in own])
        for own in paths
    ]


def without_copies(paths):
    """The page would leave those out."""
    [images] = prepared([paths], 16)
    return list({image.tobytes(): path for image, path in zip(images, paths, strict=True)}.values())


def page_with(browser, link, paths, classes):
    phone = Phone(browser, link)
    for label in classes:
        assert phone.add(NAMES[label], paths[label]) == []
    return phone


def train_together(stage, paths, on_page=lambda phone: None, **options):
    """Joins two pages and then a Kotlin client, and starts from the coordinator's page."""
    browser, threads = stage
    with contextlib.ExitStack() as stack:
        serving = stack.enter_context(Serving(classes=",".join(NAMES), **options))
        desk, pages = stack.enter_context(Coordinator(browser, serving.page)), []
        for classes in holdings.OWN_CLASSES[:2]:
            pages.append(stack.enter_context(page_with(browser, desk.link(), paths, classes)))
            on_page(pages[-1])
            pages[-1].join()
        kotlin = threads.submit(jvm.take_part, serving.link, [(path, 4) for path in paths[4]])
        desk.wait_for_phone("Phone 3")
        desk.start()
        for page in *pages, desk:
            page.wait_for_end(300)
        model = RunFolder(options["out"]).model_file.read_bytes()
        assert kotlin.result() == pages[0].download_model() == model
        assert pages[1].golden_problems() == []
        assert NAMES[0] in desk.text()
        serving.wait(60)
        return model


def test_three_phones_with_other_flowers_learn_all_five_as_a_simulation_does(stage, tmp_path):
    flowers, backbone = map(os.environ.get, ("LCT_FLOWERS", "LCT_BACKBONE"))
    if flowers and backbone:
        folders = sorted(each for each in Path(flowers).iterdir() if each.is_dir())
        found = [sorted(each.iterdir())[:500] for each in folders]
        options = {"recipe": "photos", "backbone": backbone, "image_size": 128, "rounds": 25}
    else:
        found, options = digit_files(tmp_path, 170), {"image_size": 8, "rounds": 30}
    options |= {"evaluate_every": 30, "keep": "last"}
    paths, side = [without_copies(own[:90]) for own in found], options["image_size"]
    model = train_together(stage, paths, out=tmp_path / "run", **options)
    simulated = holdings.simulate(prepared(paths, side), tmp_path / "simulated", **options)

    # The phones' own test images are too few to show one point, so both get those that none held.
    unseen = prepared([own[90:] for own in found], side)
    ours, theirs = (
        [np.mean(each.probabilities(images).argmax(1) == n) for n, images in enumerate(unseen)]
        for each in map(PhoneModel, (model, simulated.model_file.read_bytes()))
    )
    print(f"Phones {np.mean(ours):.2%}, simulation {np.mean(theirs):.2%}, worst {min(ours):.2%}")
    assert PhoneModel(model).is_quantized
    assert min(ours) > 0.5
    assert np.mean(ours) == pytest.approx(np.mean(theirs), abs=0.01)


def test_a_round_of_sgd_matches_the_simulation_and_no_pixel_or_file_name_is_sent(stage, tmp_path):
    paths, sent = digit_files(tmp_path, 30), []
    options = SGD | {"image_size": 8, "rounds": 1, "local_epochs": 1, "batch_size": 16}
    # Rounding can put a unit on the other side of ReLU's kink, which matters by the step's size.
    options |= {"learning_rate": 0.01, "momentum": 0, "validation_fraction": 0}

    def capture(phone):
        phone.context.on("request", sent.append)
        phone.page.on("websocket", sent.append)
        phone.reload()

    def as_bytes(request):
        return f"{request.url} {request.headers}".encode() + (request.post_data_buffer or b"")

    train_together(stage, paths, capture, out=tmp_path / "run", max_int8_drop=1, **options)
    images = prepared(paths, 8)
    simulated = holdings.simulate(images, tmp_path / "simulated", max_int8_drop=1, **options)
    ours = holdings.weights_of(tmp_path / "run")
    print(gap := holdings.largest_difference(ours, holdings.weights_of(simulated.folder)))
    assert gap < 1e-5
    assert np.abs(ours["trainable/head.bias"]).max() > 1e-3  # It began at 0.

    traffic = b"\n".join(map(as_bytes, sent))
    assert len(traffic) > 2 * 4 * sum(each.size for p, each in ours.items() if "trainable" in p)
    assert (
        len(
            {
                re.match("https://[^/]+", request.url)[0]
                for request in sent
                if "blob:" not in request.url
            }
        )
        == 1
    )
    assert not re.search(b"private-|PNG\r\n|JFIF", traffic)
    for image in np.concatenate(images[:4]):
        line = image[4, 2:6].ravel()
        forms = line, line.astype("<f4"), line.astype("<f4") / 255, line.astype("<f4") / 128 - 1
        texts = line.tobytes().hex(), ",".join(map(str, line))
        if len(set(line)) > 3:
            assert not any(each.tobytes() in traffic for each in forms)
            assert not any(text.encode() in traffic for text in texts)
    joins = [json.loads(each.post_data) for each in sent if each.method == "POST"]
    assert [sorted(each) for each in joins] == [["class_counts", "nonce"]] * 2


def test_no_round_is_lost_to_a_reload_a_closed_tab_a_lost_reply_or_a_killed_coordinator(
    stage, tmp_path
):
    (browser, threads), paths, rounds = stage, digit_files(tmp_path, 20), 8
    options = {"image_size": 8, "rounds": rounds, "max_int8_drop": 1, "deadline": 15, "quorum": 1}
    folder, held, lost = RunFolder(tmp_path / "run"), [], []

    def step_on(reply="passed on"):
        """The first page's updates are held back, so a round lasts until this ends it."""
        wait_for_round()
        route = held.pop()
        if reply == "lost":
            lost.append(route.request.url)
            route.fetch()
            route.abort()
        else:
            route.continue_()

    def wait_for_round():
        for _ in range(2400):
            if held:
                return
            first.page.wait_for_timeout(50)
        raise AssertionError(serving.said)

    def hold_updates(route):
        is_update = len(route.request.post_data_buffer) > 100_000 and route.request.url not in lost
        held.append(route) if is_update else route.continue_()

    with (
        Serving(classes=",".join(NAMES), out=folder.path, start_at=2, **SGD, **options) as serving,
        page_with(browser, serving.link, paths, [0, 1]) as first,
        page_with(browser, serving.link, paths, [2, 3]) as second,
    ):
        first.context.route("**/v1/answers/*", hold_updates)
        first.join(), second.join()
        step_on()
        step_on("lost")

        wait_for_round()
        held.clear()
        first.reload()
        step_on()

        wait_for_round()
        images = [(path, 4) for path in paths[4]]
        late = threads.submit(jvm.take_part, serving.link, images)
        while len(json.loads(folder.phones_file.read_text())["phones"]) < 3:
            assert not late.done()
            first.page.wait_for_timeout(50)
        step_on()

        wait_for_round()
        serving.kill()
        serving.start()
        step_on()  # That answer is late, and round 5 is given again.
        step_on()

        wait_for_round()
        second.page.close()
        for _ in 6, 7, 8:
            step_on()
        first.wait_for_end()
        assert late.result() == first.download_model()
        serving.wait(60)

    counted = [[name[-1] for name in record["sites"]] for record in folder.history()]
    assert counted[:5] == [["1", "2"]] * 4 + [["1", "2", "3"]]
    assert counted[6:] == [["1", "3"]] * 2
    assert len({record["examples"] for record in folder.history()[:4]}) == 1
    assert folder.result()["rounds"] == rounds
    assert "Resuming" in serving.said
    assert "The model has not reached Phone 2." in serving.said
