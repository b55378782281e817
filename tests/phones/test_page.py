"""The phone's page in Chromium, served by the real `lct preview`."""

import base64
import contextlib
import hashlib
import io
import json
import re
import shutil
import socket
import subprocess

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import lct_tf
from lct_tf.data import pixels
from lct_tf.data.decoding import read_picture
from lct_tf.data.depth import Depth
from tests.clinic import telling_pictures
from tests.commands import LCT
from tests.data.deep_pngs import deep_pngs
from tests.phones.browser import Phone, chromium, needs_browser

pytestmark = needs_browser

EXIF_ORIENTATION = 0x0112
PREPARE = """async ([cases, preparation]) => {
  const { pictureWorker } = await import("/static/workers.js");
  const results = [];
  for (const [content, size] of cases) {
    const file = new Blob([Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0))]);
    const input = { file, size, preparation, thumbnailSide: 8 };
    const { pixels } = await pictureWorker.call("prepare", input);
    results.push(btoa(Array.from(pixels, (level) => String.fromCharCode(level)).join("")));
  }
  return results;
}"""


@contextlib.contextmanager
def previewing(run):
    """Yields the link that `lct preview` prints."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"--address=127.0.0.1:{free.getsockname()[1]}"
    command, said = [LCT, "preview", f"--run={run}", address], ""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            while not (link := re.search(r"https://\S+#invitation=\S+", said)):
                line = server.stderr.readline()
                assert line, said
                said += line
            yield link[0]
        finally:
            server.kill()


@pytest.fixture(scope="module")
def run(finished_run, tmp_path_factory):
    return shutil.copytree(finished_run, tmp_path_factory.mktemp("page") / "run")


@pytest.fixture(scope="module")
def link(run):
    with previewing(run) as link:
        yield link


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def preview(browser, link):
    with Phone(browser, link) as phone:
        phone.wait_for_end()
        yield phone


def noise(seed, height, width, channels=3):
    return np.random.RandomState(seed).randint(0, 256, (height, width, channels), np.uint8)


def encoded(values, kind="PNG", **options):
    Image.fromarray(values).save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def upload(name, content):
    return {"name": name, "mimeType": "image/png", "buffer": content}


def photograph(seed):
    return upload(f"holiday-{seed}.png", encoded(noise(seed, 30, 40)))


def assert_prepared_as_in_training(phone, cases, max_crop=1, depths=(8, 12, 16)):
    sent = [[base64.b64encode(content).decode(), list(size)] for content, size in cases]
    preparation = {"max_crop": max_crop, "bit_depths": list(depths)}
    prepared = phone.page.evaluate(PREPARE, [sent, preparation])
    for (content, size), got in zip(cases, prepared, strict=True):
        image = read_picture(content, Depth(*depths))[0]
        np.testing.assert_array_equal(
            np.frombuffer(base64.b64decode(got), np.uint8).reshape(*size, 3),
            pixels.to_rgb(pixels.fit_image(image, size, max_crop)),
            f"From {image.size[::-1]} to {size}.",
        )


def test_crop_and_resize_are_pillows_to_the_bit(preview):
    random = np.random.RandomState(0)
    sizes = np.hstack([random.randint(1, 150, (150, 2)), random.randint(1, 70, (150, 2))]).tolist()
    sizes += [[1, 1, 8, 8], [32, 32, 32, 32], [32, 49, 32, 32], [3, 5000, 8, 8], [2, 2, 224, 224]]
    cases = [(encoded(noise(seed, *row[:2])), tuple(row[2:])) for seed, row in enumerate(sizes)]
    for max_crop in 1, 0.35:
        assert_prepared_as_in_training(preview, cases, max_crop)


@pytest.mark.parametrize("depths", [(8, 12, 16), (10,), (16,)])
def test_16_bit_files_are_read_as_the_model_says(preview, depths):
    assert_prepared_as_in_training(preview, [(each, (8, 8)) for each in deep_pngs()], 0.35, depths)


def test_a_photograph_that_is_read_in_several_bands_has_no_seams(preview):
    stored = np.tile(noise(0, 101, 67), (17, 22, 1))
    (exif := Image.Exif())[EXIF_ORIENTATION] = 6
    assert_prepared_as_in_training(preview, [(encoded(stored, exif=exif), (160, 160))])


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_each_exif_orientation_is_turned_upright(preview, kind):
    cases = []
    for orientation in range(1, 9):
        (exif := Image.Exif())[EXIF_ORIENTATION] = orientation
        cases.append((encoded(noise(orientation, 48, 80), kind, exif=exif), (20, 24)))
    assert_prepared_as_in_training(preview, cases)


def test_what_is_transparent_lies_on_white_unless_all_would_vanish(preview):
    levels, alphas = np.meshgrid(*[np.arange(256, dtype=np.uint8)] * 2)
    every_blend = np.dstack([levels, 255 - levels, levels // 2, alphas])
    white_strokes = np.dstack([np.full((40, 600, 3), 255, np.uint8), noise(0, 40, 600, 1)])
    dark_corner = white_strokes.copy()
    dark_corner[-1, -1] = 0, 0, 0, 255  # It lies outside the crop, and still decides.
    pictures = noise(1, 50, 70, 4), noise(2, 50, 70, 2), white_strokes, dark_corner
    cases = [(encoded(values), (16, 16)) for values in pictures]
    assert_prepared_as_in_training(preview, [*cases, (encoded(every_blend), (256, 256))])


def test_labels_are_those_of_predict(preview, run, tmp_path):
    files = []
    for number, digit in enumerate(load_digits().images[:6]):
        files.append(tmp_path / f"{number}.png")
        Image.fromarray((digit * 255 / 16).astype(np.uint8)).resize((90 + 40 * number, 80)).save(
            files[-1]
        )
    expected = lct_tf.predict(run / "model_int8.tflite", files)
    assert len({each["label"] for each in expected}) > 1
    for file, each in zip(files, expected, strict=True):
        label, confidence = preview.classify(file)[0]
        assert label == each["label"]
        assert confidence == pytest.approx(each["confidence"], abs=0.02)
    assert re.search(r"The model took [\d.]+ ms", preview.text())


def test_the_threshold_and_the_doubts_are_those_of_predict(browser, clinic_run, tmp_path):
    files = telling_pictures(clinic_run, tmp_path)
    expected = lct_tf.predict(clinic_run / "model_int8.tflite", files)
    notes = "Unsure", "not likely enough", "threshold other than 50%", "unlike those"
    with previewing(clinic_run) as link, Phone(browser, link) as phone:
        phone.wait_for_end()
        shown = []
        for file, each in zip(files, expected, strict=True):
            assert phone.classify(file)[0][0] == each["label"]
            shown.append([note for note in notes if note in phone.text()])
    assert shown[:2] == [[], list(notes[:3])]
    assert "unlike those" in shown[2]


def test_a_file_that_is_no_picture_replaces_the_last_answer(preview):
    assert len(preview.classify(photograph(0), "Camera")) == 5
    assert preview.classify(upload("notes.png", b"Buy milk.")) == []
    assert "notes.png is not a picture" in preview.text()


def test_the_golden_answers_match_and_the_model_can_be_saved(preview, run):
    assert preview.golden_problems() == []
    assert "All 8 golden answers match." in preview.text()
    assert preview.download_model() == (run / "model_int8.tflite").read_bytes()


def test_wrong_golden_answers_are_reported(browser, run_copy):
    path = run_copy / "model_int8.golden.json"
    golden = json.loads(path.read_text())
    golden["cases"][1]["probabilities"][0] += 2
    golden["cases"][4]["orientation"] = 1
    path.write_text(json.dumps(golden))
    with previewing(run_copy) as link, Phone(browser, link) as phone:
        off, turned = phone.golden_problems()
        assert re.match(r"Case 2 is off by [12]\.\d+, where", off)
        assert turned == "Case 5 has other pixels."
        assert "do not match in 2 of 8 cases" in phone.text()


def test_the_invitation_leaves_the_address_bar_and_a_new_one_replaces_it(browser, link):
    origin = link.partition("#")[0]
    with Phone(browser, f"{origin}#invitation=stale") as phone:
        phone.wait_for_text("That code is no longer valid.")
        phone.open(link)
        phone.wait_for_end()
        assert phone.page.url == origin
        phone.reload()
        phone.wait_for_end()


@pytest.fixture
def description():
    return {
        "protocol": 1,
        "run": "first",
        "title": "<b>flowers</b>",
        "classes": ["daisy", "<script>", "rose"],
        "image_size": [8, 8],
        "preparation": {"max_crop": 0.35, "bit_depths": [8, 12, 16]},
        "most_images": 12,
        "discloses": ["Your <i>counts</i>."],
        **{"state": "gathering", "round": 0, "rounds": None, "phone": None, "model": None},
    }


@pytest.fixture
def guest(browser, link, description):
    """A phone whose page is told of a run that is gathering."""
    with Phone(browser) as phone:
        phone.context.route("**/v1/run", lambda route: route.fulfill(json=description))
        phone.open(link)
        yield phone


def test_photographs_are_added_reviewed_removed_and_kept(guest):
    assert guest.page.get_by_role("button", name="Continue").is_disabled()
    assert guest.add("daisy", [photograph(seed) for seed in range(10)]) == []
    broken = upload("cut.png", photograph(20)["buffer"][:30])
    assert guest.add("rose", [photograph(3), broken, *map(photograph, (10, 11, 12))]) == [
        "holiday-3.png is already under “daisy”.",
        "cut.png is not a picture that this browser can read.",
        "holiday-12.png is over the limit of 12.",
    ]
    guest.remove("daisy", 1)
    guest.reload()
    assert (guest.count("daisy"), guest.count("rose")) == (9, 2)
    assert guest.add("rose", photograph(0), "Camera") == []

    stored = guest.page.evaluate("import('/static/storage.js').then((s) => s.listPhotographs())")
    assert len(stored) == 12
    assert "holiday" not in repr(stored)
    guest.delete_photographs()
    guest.reload()
    assert (guest.count("daisy"), guest.count("rose")) == (0, 0)


def test_names_stay_text(guest):
    guest.add("<script>", photograph(0))
    guest.page.get_by_role("button", name="Continue").click()
    for text in "<b>flowers</b>", "<script>", "Your <i>counts</i>.":
        assert text in guest.text()
    assert guest.page.locator("body :is(b, i, script)").count() == 0


def test_another_run_gets_the_photographs_that_fit_it(guest, description):
    guest.add("daisy", photograph(0))
    guest.add("rose", [photograph(1), photograph(2)])
    description |= {"run": "second", "classes": ["rose", "tulip"]}
    guest.reload()
    assert (guest.count("rose"), guest.count("tulip")) == (2, 0)
    assert "Not shown: 1 photograph" in guest.text()
    description |= {"run": "third", "image_size": [8, 9]}
    guest.reload()
    assert guest.count("rose") == 0


def test_only_the_newest_tab_acts(guest, link):
    guest.add("daisy", photograph(0))
    first = guest.new_tab(link)
    first.get_by_role("heading", name="Open in another tab").wait_for()
    guest.add("daisy", photograph(1))
    guest.page.close()
    guest.page = first
    assert guest.count("daisy") == 2


def test_a_task_is_answered_through_lost_replies_and_refusals(guest, description, run):
    model = (run / "model_int8.tflite").read_bytes()
    name = hashlib.sha256(model).hexdigest()
    calls = [
        {"model": name, "signature": "infer", "inputs": {"image": {"rows": [row]}}, "adds": adds}
        for row, adds in [(0, ["probabilities"]), (1, []), (0, ["probabilities"])]
    ]
    task = {"name": "train", "round": 1, "sends": ["probabilities"], "calls": calls}
    own = {"name": "Phone 7", "rounds": 0, "accuracy": None, "test_images": 0}
    description |= {"state": "training", "rounds": 3, "phone": own}

    def script(pattern, *replies):
        """Gives each reply once, where None is a lost one. Returns the requests as they come."""
        requests = []

        def respond(route):
            requests.append(route.request)
            reply = replies[len(requests) - 1]
            return route.fulfill(**reply) if reply else route.abort()

        guest.context.route(pattern, respond)
        return requests

    def refusal(status, code):
        body = {"error": code, "message": f"It is {code}."}
        return {"status": status, "json": body, "headers": {"Retry-After": "1"}}

    joins = script("**/v1/phones", None, {"json": {"token": "secret", "name": "Phone 7"}})
    offers = [{"json": {"run": description, "task": task | {"id": id}}} for id in "abcd"]
    script("**/v1/task", *offers, refusal(403, "revoked"))
    downloads = script("**/v1/files/*", refusal(404, "missing"), {"body": "?"}, {"body": model})
    answers = script(
        "**/v1/answers/*",
        *[refusal(503, "busy"), refusal(429, "too_often"), refusal(409, "late")],
        *[refusal(422, "absurd"), {"json": {}}],
    )
    guest.add("rose", photograph(0))
    guest.add("daisy", daisy := photograph(1))
    guest.ask_to_join()
    guest.wait_for_text("It is revoked.")

    assert joins[0].post_data_json == joins[1].post_data_json
    assert joins[0].post_data_json["class_counts"] == [1, 0, 1]
    assert len(downloads) == 3
    assert [request.url[-1] for request in answers] == list("bbbcd")
    (file := run / "daisy.png").write_bytes(daisy["buffer"])
    [expected] = lct_tf.predict(run / "model_int8.tflite", file)
    total = np.frombuffer(answers[-1].post_data_buffer, "<f4")
    assert total.sum() == pytest.approx(2, abs=0.01)
    assert total[int(expected["label"])] == pytest.approx(2 * expected["confidence"], abs=0.04)
    assert (guest.count("daisy"), guest.count("rose")) == (1, 1)


def test_a_forgotten_token_returns_to_the_photographs_and_a_new_nonce_joins(guest, description):
    description["phone"] = {"name": "Phone 1", "rounds": 0, "accuracy": None, "test_images": 0}
    nonces, polls = [], []

    def admit(route):
        nonces.append(route.request.post_data_json["nonce"])
        route.fulfill(json={"token": "secret", "name": "Phone 1"})

    guest.context.route("**/v1/phones", admit)
    guest.context.route("**/v1/task", lambda route: polls.append(route))
    guest.add("daisy", photograph(0))
    with guest.page.expect_request("**/v1/task"):
        assert guest.join() == "Phone 1"
    assert guest.figure("Photographs") == "1"
    polls[0].fulfill(status=401, json={"error": "unknown", "message": "No such token."})
    guest.wait_for_text("The run that you joined is no longer there.")
    assert guest.count("daisy") == 1
    guest.join()
    assert len(set(nonces)) == 2
