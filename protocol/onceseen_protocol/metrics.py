"""Several models' metrics in one scrape."""

from collections.abc import Iterable

from prometheus_client.core import Metric


def by_model(models: Iterable[tuple[str, Iterable[Metric]]]) -> list[Metric]:
    """Each series gains the label `model`."""
    joined: dict[str, Metric] = {}
    for name, families in models:
        for family in families:
            own = joined.setdefault(
                family.name, Metric(family.name, family.documentation, family.type)
            )
            own.samples += (s._replace(labels=s.labels | {"model": name}) for s in family.samples)
    return list(joined.values())
