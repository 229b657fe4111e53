"""Setting each product's threshold, and measuring the verdicts that it gives."""

from collections.abc import Mapping, Sequence

from scipy import special

from onceseen_protocol.models.flaws import UNKNOWN, Inspected
from onceseen_protocol.models.manifest import Metrics
from onceseen_trainer.evaluation.verdicts import Verdict, on_parts, score_verdicts
from onceseen_trainer.learners.banks import Bank
from onceseen_trainer.learners.patch_sets import Patches, unit
from onceseen_trainer.learners.pretrained.inspector import Inspectors, threshold_for
from onceseen_trainer.learners.scores import Score
from onceseen_trainer.pipeline.probes import ProbeSet

# So many false alarms would come by chance less often than this.
_CHANCE = 0.025

# By label.
Verdicts = dict[str, list[Verdict]]


class PartMeasurement:
    def __init__(self, inspectors: Inspectors, good: str, probes: ProbeSet, budget: float) -> None:
        self._inspectors, self._good = inspectors, good
        # A photo is often both among the earlier probes and among the present ones.
        self._inspected: dict[bytes, tuple[int, Inspected]] = {}
        # Each product's threshold, with the number of photos that set it.
        self.thresholds = [(each.threshold, len(each.samples)) for each in inspectors.each]
        self.on_eval_photos = False
        found = [self._of_eval(rows) for rows in probes.eval_rows(good).values()]
        for number, (threshold, _) in enumerate(self.thresholds):
            scores = [inspected.score for its, inspected in found if its == number]
            failed = sum(score > threshold for score in scores)
            # Photos that taught may be too alike, as a video's frames are.
            if failed > 1 and special.bdtrc(failed - 1, len(scores), budget) < _CHANCE:
                self.thresholds[number] = max(threshold_for(scores, budget), threshold), len(scores)
                self.on_eval_photos = True

    def _of_eval(self, rows: Patches) -> tuple[int, Inspected]:
        if (key := rows.tobytes()) not in self._inspected:
            number = self._inspectors.number_for(rows[0])
            self._inspected[key] = number, self._inspectors.each[number].run(unit(rows[1:]))
        return self._inspected[key]

    def _verdict(self, number: int, inspected: Inspected) -> Verdict:
        score = inspected.score / self.thresholds[number][0]
        names = [UNKNOWN, *self._inspectors.each[number].flaws]
        return Verdict(score, names[inspected.distances.argmin()] if score > 1 else self._good)

    def on_eval(self, probes: ProbeSet) -> Verdicts:
        return {
            label: [self._verdict(*self._of_eval(row)) for row in probes.eval_rows(label).values()]
            for label in probes.probes
        }

    def held_out(self, banks: Mapping[str, Bank]) -> Verdicts:
        """Each photo as if it had not taught."""
        found: Verdicts = {}
        for label, bank in banks.items():
            for group in bank.groups:
                is_good = label == self._good
                for each in group.samples if group.count > is_good else ():
                    if not (is_good and each.is_picked):
                        number = self._inspectors.number_for(each.look)
                        inspected = self._inspectors.each[number].left_out(
                            each, None if is_good else label
                        )
                        found.setdefault(label, []).append(self._verdict(number, inspected))
        return found

    def scores(
        self, on_eval: Verdicts, held_out: Verdicts, classes: Sequence[str]
    ) -> dict[str, Score]:
        """A kind that was never taught has no class, and counts towards the good parts' score."""
        untaught = {label: own for label, own in on_eval.items() if label not in classes}
        scores = {}
        for label in classes:
            own = {label: on_eval[label]} if label in on_eval else {}
            if own := own | (untaught if label == self._good else {}):
                scores[label] = score_verdicts(own, self._good, "eval")
            elif label in held_out:
                scores[label] = score_verdicts({label: held_out[label]}, self._good, "held_out")
        return scores

    def metrics(self, on_eval: Verdicts, held_out: Verdicts) -> Metrics:
        good, flawed = on_eval.get(self._good) or held_out.get(self._good, []), list[Verdict]()
        for found in (on_eval, held_out):
            flawed = flawed or [
                v for label, own in found.items() if label != self._good for v in own
            ]
        return on_parts(good, flawed)
