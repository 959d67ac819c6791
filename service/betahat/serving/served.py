"""A loaded model that knows what it is called."""

from betahat.models.fitted import FittedModel
from betahat.models.scorer import Scorer
from betahat.store.models import ModelIdentity


class ServedModel(Scorer):
    def __init__(self, identity: ModelIdentity, model: FittedModel, threads: int) -> None:
        super().__init__(identity.id, model, threads)
        self.identity = identity
        # The fields that open a JSON answer.
        self.naming = {"model": identity.id, "name": identity.name, "version": identity.version}
