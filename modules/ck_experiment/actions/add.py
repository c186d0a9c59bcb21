"""``ck add experiment``."""

from ck import Cid, Context, Draft, action, added
from ck_experiment.records.experiments import create


@action("add", module="experiment")
def add(context: Context, cid: Cid, *, draft: Draft) -> object:
    """Create an empty experiment, which merges in git with a teammate's of the same name.

    Args:
        data_uid: Its UID, instead of the one that follows from its name.

    Example:
        ck add experiment:nightly --tags=gemm
    """
    return added(create(context, cid, draft))
