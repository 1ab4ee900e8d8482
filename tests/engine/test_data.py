import gc
import weakref

import copmodels as cm
from copmodels.engine.data import Data


def test_a_batch_is_freed_without_the_garbage_collector():
    model = cm.copreg("water + support ~ lifeexp", cm.datasets.oecd())
    batch = Data(model.spec.data.responses)
    assert batch.filled.nobs == 41
    alive = weakref.ref(batch)
    gc.disable()
    try:
        del batch
        assert alive() is None
    finally:
        gc.enable()
