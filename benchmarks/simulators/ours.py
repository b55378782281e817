"""lct-tf, with the default engine of whichever stack runs this."""

import time

from benchmarks.federation import play_round, run_of
from benchmarks.simulators.load import Load, report

if __name__ == "__main__":
    load = Load.from_arguments()
    with run_of(
        dataset=load.path,
        recipe="paper",
        clients_per_round=len(load.clients()),
        local_epochs=load.local_epochs,
        batch_size=load.batch_size,
        learning_rate=load.learning_rate,
    ) as run:
        ends = []
        for _ in range(load.rounds):
            play_round(run)
            ends.append(time.perf_counter())
    report(load.rate(ends))
