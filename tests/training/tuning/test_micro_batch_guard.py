"""BatchNorm must get every source in every micro-batch."""

from itertools import islice

import numpy as np
import pytest

from ffcv_dsbias import DsbError, train
from ffcv_dsbias.loader.plan.planner import Planner, StreamSpec
from ffcv_dsbias.store.reader import ENTRY
from ffcv_dsbias.training.tuning import shard

from support import crash_at, objective_of

LAX = {"training.batch_size": 32, "training.micro_batch": 4}


@pytest.mark.parametrize(
    ("batch_size", "micro_batch", "leaks"),
    [
        (32, 4, True),
        (21, 3, True),
        (256, 4, True),
        (12, 3, False),
        (32, 8, False),
        (260, 64, False),
    ],
)
def test_the_guard_refuses_just_the_sizes_whose_plans_lack_a_source(batch_size, micro_batch, leaks):
    entries = np.zeros(9, ENTRY)
    entries["width"] = entries["height"] = 8
    planner = Planner("abc", [entries] * 3, StreamSpec(batch_size, 8, "none", seed=5))
    plans = islice(planner.training(0, micro_batch), 300)
    assert any(len(set(plan["source"])) < 3 for plan in plans) == leaks
    sizes = {"training.batch_size": batch_size, "training.micro_batch": micro_batch}
    assert bool(objective_of(sizes | {"model.arch": "test_resnet"}).shard().label_leak) == leaks


def test_a_new_run_is_refused_and_one_that_has_begun_goes_on(tiny, monkeypatch, capsys):
    with pytest.raises(DsbError, match=r"lack one of the 3 sources.*micro_batch to 8"):
        train("small_cpu", tiny | LAX)
    with monkeypatch.context() as patch:
        patch.setattr(shard, "_label_leak", lambda *_: None)  # as in the first release
        crash_at(monkeypatch, 3, tiny | LAX)
    result = train("small_cpu", tiny | LAX)
    assert "This run has begun, so it goes on" in capsys.readouterr().err
    assert train("small_cpu", tiny | LAX) == result
