"""lct-tf, with the default engine of whichever stack runs this."""

import time

from benchmarks.federation import play_round, run_of
from benchmarks.simulators.load import LEARNING_RATE, ROUNDS, Load

if __name__ == "__main__":
    load = Load.from_arguments()
    with run_of(
        dataset=load.path,
        recipe="paper",
        clients_per_round=len(load.clients()),
        local_epochs=1,
        batch_size=load.batch_size,
        learning_rate=LEARNING_RATE,
    ) as run:
        ends = []
        for _ in range(ROUNDS):
            play_round(run)
            ends.append(time.perf_counter())
    load.report(ends)
