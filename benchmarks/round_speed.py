"""The speed and memory of whole rounds, beside bare training steps.

python -m benchmarks.round_speed --dataset=cifar10
"""

import tempfile

from absl import app, flags

import lct_tf
from benchmarks.bare_steps import bare_rate
from benchmarks.memory import peak_memory
from lct_tf.runs.folder import RunFolder

_DATASET = flags.DEFINE_string("dataset", "cifar10", "As for lct federate.")
_LOCAL_EPOCHS = flags.DEFINE_float("local_epochs", 0.25, "Fewer make the overhead weigh more.")


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as out:
        with peak_memory() as peak:
            result = lct_tf.federate(
                dataset=_DATASET.value,
                recipe="paper",
                clients=10,
                beta=0.5,
                rounds=3,
                local_epochs=_LOCAL_EPOCHS.value,
                max_int8_drop=1,
                out=out,
            )
        config, records = RunFolder(out).config(), RunFolder(out).metrics.read()
    bare = bare_rate(config.model_spec, config.settings.training.batch_size)
    for title, chosen in ("All rounds", records), ("After the first", records[1:]):
        rate = sum(r["examples"] for r in chosen) / sum(r["seconds"] for r in chosen)
        print(f"{title} ({result.engine}): {rate:.0f} images/s, {rate / bare:.1%} of bare steps")
    print(f"Bare steps: {bare:.0f} images/s")
    print(f"Peak resident memory of all processes: {peak() / 1e9:.2f} GB")


if __name__ == "__main__":
    app.run(main)
