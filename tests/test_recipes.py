import pytest

from lct_tf.recipes import paper_recipe


@pytest.mark.parametrize(
    ("dataset", "clients", "expected"),
    [
        ("cifar10", 10, (3e-3, 60, 5, 64)),
        ("CIFAR-100", 50, (5e-3, 100, 5, 64)),
        ("imagenet_resized/32x32", 10, (5e-3, 60, 5, 64)),
        ("mnist", 50, (1e-3, 60, 3, 64)),
        ("fashion-mnist", 10, (3e-3, 30, 3, 64)),
        ("emnist/balanced", 10, (3e-3, 30, 3, 128)),
        ("femnist", 180, (1e-3, 120, 3, 16)),
    ],
)
def test_the_paper_recipe_follows_the_paper(dataset, clients, expected):
    recipe = paper_recipe(dataset, clients, central=False)
    names = "learning_rate", "rounds", "local_epochs", "batch_size"
    assert tuple(recipe[name] for name in names) == expected
    assert recipe["clients_per_round"] == "10"
