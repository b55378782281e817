"""A federation of real sites, any of which may be late, gone or wrong."""

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lct_tf import trees
from lct_tf.federated.federation import Federation, OnClient, Record, training_record
from lct_tf.federated.plan import global_weights
from lct_tf.federated.sampling import sample_cohort
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.sites import soundness, wire
from lct_tf.sites.letters import Letter
from lct_tf.sites.roll import Roll, Shortfall, persist, require
from lct_tf.sites.secure_sum import SecureSum
from lct_tf.training import scores
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)

_COUNTED = "counted_round"  # All that the checkpoint has of a site's state.


@dataclasses.dataclass(frozen=True)
class Sites(Federation):
    roll: Roll
    agreement: Mapping[str, Any]  # Goes with every letter, so either end can start afresh.

    @property
    def names(self) -> list[str]:
        return self.partition.client_names.tolist()

    def letter(self, kind: str, arrays: Mapping[str, Any], **terms: Any) -> Letter:
        return Letter(kind, {"agreement": self.agreement, **terms}, trees.flatten(arrays))

    def prepare(
        self, teacher: Mapping[str, Any], teacher_weights: Arrays, waits_for_all: bool
    ) -> None:
        """Lets the sites get ready without a deadline, and check that their data is the same."""
        # An update, twice over for a secure sum's wider numbers, or all counts of a score.
        update_bytes = sum(each.nbytes for each in self.plan.zero().values())
        classes = self.partition.class_counts.shape[1]
        self.roll.link.gate.largest_answer = (
            3 * update_bytes + 8 * classes * (classes + 1024) + 2**24
        )

        roll = self.roll

        def are_all(present: list[str]) -> bool:
            return present == roll.admitted()

        if not roll.wait(are_all, wire.SILENCE_SECONDS) and waits_for_all:
            _log.info("Waiting for all sites: %s.", roll.roll_call())
            roll.wait(are_all, roll.settings.patience)

        def attempt() -> None:
            needed = roll.quorum()
            letters = {
                site: self.letter(
                    "prepare", teacher_weights, teacher=teacher, class_counts=self._counts(site)
                )
                for site in self.roll.gather(needed)
            }
            self.roll.ask(letters, {}, needed, seconds=self.roll.settings.patience)

        persist("Getting ready", attempt)

    def counted_scores(self, weights: Arrays, split: str, with_odds: bool) -> dict[str, Arrays]:
        nothing = np.zeros((0, self.partition.class_counts.shape[1])), np.zeros(0, int)
        like = scores.count_outcomes(*nothing)
        like |= {"odds": scores.count_odds(*nothing)} if with_odds else {}
        letter = self.letter("score", {"weights": weights}, split=split, with_odds=with_odds)
        return self.ask_for_counts(letter, like, len(getattr(self.partition, split)))

    def ask_for_counts(self, letter: Letter, like: Arrays, most: int) -> dict[str, Arrays]:
        def fault(_: str, counts: Arrays) -> str | None:
            is_sound = all(0 <= np.min(each) <= np.max(each) <= most for each in counts.values())
            return None if is_sound else "sent absurd counts"

        answers = self.roll.ask_all(letter, like, fault)
        if absent := [site for site in self.names if site not in answers]:
            _log.warning("This %s leaves out the images of %s.", letter.kind, ", ".join(absent))
        return answers

    def _count_outcomes(self, checkpoint: Checkpoint, split: str) -> Arrays:
        counted = self.counted_scores(global_weights(checkpoint.state), split, with_odds=False)
        return trees.total(counted.values())

    def _next(self, before: Checkpoint, on_client: OnClient) -> tuple[Checkpoint, Record]:
        outcome = persist(f"Round {before.round + 1}", lambda: self._attempt(before))
        on_client(1)
        return outcome

    def _attempt(self, before: Checkpoint) -> tuple[Checkpoint, Record]:
        number = before.round + 1
        drawn = [
            self.names[n] for n in sample_cohort(self.partition.client_sizes, self.settings, number)
        ]
        needed = max(self.roll.quorum(len(drawn)), 2 * self.settings.aggregation.secure_sum)
        present = self.roll.gather(needed)
        cohort = [site for site in drawn if site in present]
        cohort += [site for site in present if site not in drawn][: max(needed - len(cohort), 0)]
        is_sequential = self.plan.traits.is_sequential
        turns = [[site] for site in self.names if site in cohort] if is_sequential else [cohort]
        state, metrics = before.state, []
        counted: list[str] = []
        for sites in turns:
            letters = self._requests(before, state, sites)
            if self.settings.aggregation.secure_sum:
                updates = self._secure_updates(letters, needed)
            else:
                updates = self._updates(letters, state, 0 if is_sequential else needed)
            if not updates:
                continue
            after, sums = self.plan.close_round(state, self._completed(updates))
            if soundness.would_wreck(state, after):
                whose = ", ".join(updates)
                if not is_sequential:
                    raise Shortfall(f"the updates of {whose} would wreck the model")
                self.roll.leave_out(whose, "sent an update of an absurd size")
                continue
            state, counted = after, [*counted, *updates]
            metrics.append(sums)
        require(counted, needed)
        marks = {self.names.index(site): {_COUNTED: np.asarray(number)} for site in counted}
        sent = sum(each.nbytes for each in trees.branch(self._like, "message").values())
        record = training_record(len(counted), metrics, len(counted) * sent)
        record["sites"] = sorted(counted)
        return Checkpoint(number, state, before.client_states | marks), record

    def _requests(
        self, before: Checkpoint, state: Arrays, sites: Sequence[str]
    ) -> dict[str, Letter]:
        download, letters = self.plan.open_round(state)._asdict(), {}
        for site in sites:
            position, number = self.names.index(site), before.round + 1
            letters[site] = self.letter(
                "train",
                download | {"terms": self._terms(number, position)},
                round=number,
                deadline=self.roll.settings.deadline,
                counted_round=int(before.client_states.get(position, {}).get(_COUNTED, 0)),
                encoder_widths=self.plan.traits.encoder_widths,
                class_counts=self._counts(site),
            )
        return letters

    def _updates(self, letters: dict[str, Letter], state: Arrays, needed: int) -> dict[str, Arrays]:
        updates = self.roll.ask(letters, self._like, needed, self._false_claim)
        images, is_weighted = (
            {s: self._size(s) for s in updates},
            not self.settings.aggregation.is_robust,
        )
        for site in soundness.outsized(updates, images, state, is_weighted):
            self.roll.leave_out(site, "sent an update of an absurd size")
            del updates[site]
        require(updates, needed)
        return updates

    def _secure_updates(self, letters: dict[str, Letter], needed: int) -> dict[str, Arrays]:
        """The first site's stands for the sum, and the others' messages are zero."""
        attempt = SecureSum(self.roll, self._like, needed, self._false_claim)
        total = attempt.run(letters, float(sum(map(self._size, letters))))
        if total is None:
            raise Shortfall("too few sites saw the secure sum through")
        first, *others = attempt.answers
        updates = {site: self._like | attempt.answers[site] for site in others}
        return {first: total | attempt.answers[first], **updates}

    def _completed(self, updates: dict[str, Arrays]) -> list[Arrays]:
        """A median takes whole results, of which sites keep a part to themselves."""
        if not self.settings.aggregation.is_robust:
            return list(updates.values())
        kept = {path: np.zeros(()) for path in self.plan.encode.inputs}
        return [trees.branch(kept, "result") | update for update in updates.values()]

    def _false_claim(self, site: str, update: Arrays) -> str | None:
        return soundness.false_claim(update, self._size(site), self.settings.training.local_epochs)

    def _counts(self, site: str) -> list[int]:
        return self.partition.class_counts[self.names.index(site)].tolist()

    def _size(self, site: str) -> int:
        return sum(self._counts(site))

    @functools.cached_property
    def _like(self) -> Arrays:
        return self.plan.zero()
