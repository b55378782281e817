"""`lct models` prints stored counts, which must be those of the models as they are built."""

import subprocess
import sys

import pytest
from lct_experiments.models import PRETRAINED

import lct_tf
from lct_tf.models.cost import count_macs, count_parameters
from lct_tf.models.pretrained import architectures
from lct_tf.models.registry import MODELS, is_pretrained, stored_costs
from tests.release.commands import lct, lct_json

STALE = "Run python -m benchmarks.model_costs."


def test_the_table_has_every_model_and_no_other():
    assert list(stored_costs()) == list(MODELS), STALE


@pytest.mark.parametrize("name", MODELS)
def test_stored_counts_are_those_of_the_built_model(name):
    model = lct_tf.build_model(name)
    assert stored_costs()[name] == (count_parameters(model), count_macs(model)), STALE


def test_default_options_need_no_tensorflow():
    program = """if True:
        import sys, lct_tf
        from lct_experiments.models import COMMAND
        assert lct_tf.list_models("lct-fast", image_size=32, classes=10, heads=None)
        try:
            COMMAND.run([])
        finally:
            assert not {"tensorflow", "keras"} & set(sys.modules)
    """
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert all(name in printed for name in (*MODELS, "213,707", "timm/resnet18.a1_in1k"))


def test_other_options_are_counted_by_building():
    [usual], [wider] = lct_tf.list_models("vit-2/8"), lct_tf.list_models("vit-2/8", classes=11)
    assert wider["parameters"] - usual["parameters"] == 129
    assert wider["macs"] - usual["macs"] == 128


@pytest.mark.parametrize("options", [{"classes": 1}, {"clases": 10}, {"model": "lct-3/3"}])
def test_bad_options_are_refused(options):
    with pytest.raises(lct_tf.InputError):
        lct_tf.list_models(**options)


def test_json_and_a_single_model_leave_out_the_pretrained_families():
    assert [list(row) for row in lct_json("models")] == [["name", "parameters", "macs"]] * len(
        MODELS
    )
    assert len(lct("models", "--model=lct-fast").stdout.splitlines()) == 2


def test_every_timm_family_is_listed_with_an_example_that_can_be_built():
    def builder(name):
        family, arguments = architectures._of_timm({"architecture": name})
        return family, arguments.get("version"), arguments.get("is_mobilenet")

    examples = [example for _, _, example in PRETRAINED]
    names = [each.removeprefix("timm/").split(".")[0] for each in examples if "timm/" in each]
    assert all(map(is_pretrained, examples))
    assert set(map(builder, names)) > set(map(builder, architectures._TIMM))
