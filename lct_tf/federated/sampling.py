"""Which clients take part in a round."""

import numpy as np

from lct_tf import seeds
from lct_tf.settings import MethodSettings


def sample_cohort(client_sizes: np.ndarray, method: MethodSettings, round_number: int) -> list[int]:
    """A uniform sample without replacement, largest client first.

    That order keeps the workers busy to the end. Updates are also added in it, whichever
    finishes first, since regrouping a float sum would change the result.
    """
    random = seeds.generator(method.seed, "cohort", round_number)
    fewest, most = method.cohort_sizes
    chosen = random.choice(len(client_sizes), random.randint(fewest, most + 1), replace=False)
    return sorted(chosen.tolist(), key=lambda client: (-client_sizes[client], client))
