import pytest
from hypothesis import given
from hypothesis import strategies as st

from lct_tf import InputError
from lct_tf.settings.variants import variants_of


def test_names_flags_and_tuned_values():
    prox, own = variants_of(["Prox 2: --mu=0.1|1 mirror rounds=3", "algorithm='my file.py:build'"])
    assert prox.name == "Prox 2"
    assert prox.candidates() == [{"mu": mu, "mirror": True, "rounds": 3} for mu in (0.1, 1)]
    assert own == ("algorithm='my file.py:build'", {"algorithm": ["my file.py:build"]})
    assert variants_of({"Prox 2": {"mu": [0.1, 1], "mirror": True, "rounds": 3}}) == [prox]


@pytest.mark.parametrize("settings", [["a: seed=1"], ["a:", "a:"], ["a: mu="], ["a: mu='1"], []])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError):
        variants_of(settings)


@given(
    st.lists(st.sampled_from([*"a: =|'\"-\\1\n", "mu", "mirror", "true", "rounds="]), max_size=9)
)
def test_any_text_is_read_or_refused(parts):
    try:
        [variant] = variants_of("".join(parts))
    except InputError:
        return
    assert variant.values.keys() <= {"mu", "mirror", "rounds"}
