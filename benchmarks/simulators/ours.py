"""lct-tf, with the default engine of whichever stack runs this."""

import time

from benchmarks.federation import federation_of
from benchmarks.simulators.load import LEARNING_RATE, ROUNDS, Load

if __name__ == "__main__":
    load = Load.from_arguments()
    with federation_of(
        dataset=load.path,
        recipe="paper",
        clients_per_round=len(load.clients()),
        local_epochs=1,
        batch_size=load.batch_size,
        learning_rate=LEARNING_RATE,
    ) as federation:
        checkpoint, ends = federation.start(), []
        for _ in range(ROUNDS):
            checkpoint, _record = federation.run_round(checkpoint)
            ends.append(time.perf_counter())
    load.report(ends)
