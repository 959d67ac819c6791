"""What drift is measured from: each model's training distributions, and counts of the rows it was sent, by day."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta

from sqlalchemy import delete, insert, select, update

from betahat.store.database import Database
from betahat.store.models import ModelIdentity
from betahat.store.references import model_not_found
from betahat.store.schema import aliases, models, traffic

# From a day's stored counts, or None if it has none yet, to its new ones.
Addition = Callable[[str | None], str]


def day(days_ago: int = 0) -> str:
    """A date in UTC, as text that sorts."""
    return (datetime.now(UTC) - timedelta(days=days_ago)).date().isoformat()


class Traffic:
    def __init__(self, database: Database) -> None:
        self._database = database

    def distributions(self, model_id: str) -> str | None:
        """None for a model that has not needed them yet."""
        with self._database.read() as connection:
            if not (row := connection.execute(select(models.c.distributions).where(models.c.id == model_id)).first()):
                raise model_not_found(connection, model_id)
        return row.distributions

    def lacking_distributions(self, dataset_id: str) -> list[str]:
        """The ids of the dataset's models that have none yet."""
        lacking = select(models.c.id).where(models.c.dataset == dataset_id, models.c.distributions.is_(None))
        with self._database.read() as connection:
            return list(connection.scalars(lacking))

    def supply_distributions(self, model_id: str, distributions: str) -> None:
        """The first to be supplied stay, since counts mean nothing in other bins."""
        lacking = update(models).where(models.c.id == model_id, models.c.distributions.is_(None))
        with self._database.write() as connection:
            connection.execute(lacking.values(distributions=distributions))

    def add(self, additions: Mapping[tuple[str, str], Addition], kept_days: int) -> None:
        """Add to the counts of each (model, day). A new day's first counts clear away the days that have expired."""
        with self._database.write() as connection:
            for (model_id, its_day), addition in additions.items():
                the_row = (traffic.c.model == model_id) & (traffic.c.day == its_day)
                if stored := connection.scalar(select(traffic.c.counts).where(the_row)):
                    connection.execute(update(traffic).where(the_row).values(counts=addition(stored)))
                elif connection.scalar(select(models.c.id).where(models.c.id == model_id)):
                    connection.execute(insert(traffic), {"model": model_id, "day": its_day, "counts": addition(None)})
                    connection.execute(delete(traffic).where(traffic.c.day <= day(kept_days)))

    def counts(self, model_id: str, days: int) -> list[str]:
        """Those of today and the days before it, `days` in all."""
        query = select(traffic.c.counts).where(traffic.c.model == model_id, traffic.c.day > day(days))
        with self._database.read() as connection:
            return list(connection.scalars(query.order_by(traffic.c.day)))

    def models_in_use(self, days: int, most: int) -> list[ModelIdentity]:
        """Those that have counts in the last days: first those with an alias, then the newest."""
        used = select(traffic.c.model).where(traffic.c.day > day(days))
        query = select(models.c.id, models.c.name, models.c.version).where(models.c.id.in_(used))
        query = query.order_by(models.c.id.in_(select(aliases.c.model)).desc(), models.c.position.desc())
        with self._database.read() as connection:
            return [ModelIdentity(*row) for row in connection.execute(query.limit(most))]
