"""Noticing that two sites use one name for different things."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from scipy.spatial.distance import pdist

from onceseen_protocol.models.runtime import Floats
from onceseen_trainer.home.blobs import Blobs
from onceseen_trainer.home.site import Site
from onceseen_trainer.learners.scores import Finding
from onceseen_trainer.learners.sums import Sums
from onceseen_trainer.pipeline.total import Total

# Of the usual distance between two classes' means.
_UNLIKE = 0.8
_CLASSES_COMPARED = 500


def unlike_things(sites: Mapping[str, Site], files: Blobs) -> Iterator[Finding]:
    """For flaws there are none, since one label stands for every product's good parts."""
    means: dict[str, dict[str, Floats]] = defaultdict(dict)
    for name, site in sites.items():
        if not isinstance((total := Total(files, site.setup, site.base)).learner, Sums):
            return
        total.add_up(site.base, site.lessons)
        for (label, count), row in zip(total.images.items(), total.learner.sums, strict=True):
            means[label][name] = row / count
    yield from unlike_means(means)


def unlike_means(means: Mapping[str, Mapping[str, Floats]]) -> Iterator[Finding]:
    """By label, and then by site."""
    if len(firsts := [next(iter(each.values())) for each in means.values()]) < 2:
        return
    usual = np.median(pdist(firsts[:_CLASSES_COMPARED]))
    for (label, by_site), first in zip(means.items(), firsts, strict=True):
        gaps = {site: float(np.linalg.norm(mean - first) / usual) for site, mean in by_site.items()}
        if gaps[furthest := max(gaps, key=gaps.__getitem__)] >= _UNLIKE:
            places = f"{next(iter(gaps))} and {furthest}"
            yield Finding(kind="unlike", label=label, rival=places, share=gaps[furthest])
