import numpy as np
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from lct_tf.training.solved_head import feature_sums, solve_head


def test_sums_from_clients_of_one_class_each_give_scikit_learns_discriminant():
    random = np.random.RandomState(0)
    labels = np.repeat([0, 1, 3], [6000, 3000, 1000])  # Nobody has class 2.
    features = (
        random.randn(10_000, 3) @ [[1, 0.3, 0], [0, 1, 0], [0, 0.5, 1]] + random.randn(4, 3)[labels]
    )
    parts = [feature_sums(features[labels == n], labels[labels == n], 4) for n in (0, 1, 3)]

    kernel, bias = solve_head(
        {key: sum(p[key] for p in parts) for key in parts[0]}, np.ones(4)
    ).values()

    expected = LinearDiscriminantAnalysis().fit(features, labels).predict_proba(features)
    np.testing.assert_allclose(
        softmax(features @ kernel + bias, 1)[:, [0, 1, 3]], expected, atol=0.01
    )
