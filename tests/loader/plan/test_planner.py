"""The plan's distributions, against timm's own draws."""

import random
from itertools import islice

import numpy as np
import pytest
from PIL import Image
from scipy import stats
from timm.data.auto_augment import rand_augment_transform
from timm.data.mixup import Mixup, cutmix_bbox_and_lam
from timm.data.transforms import RandomResizedCropAndInterpolation

from ffcv_dsbias.loader.plan.operations import OPERATIONS, SKIP
from ffcv_dsbias.loader.plan.order import permute
from ffcv_dsbias.loader.plan.planner import Planner, StreamSpec
from ffcv_dsbias.store.reader import ENTRY

UNLIKELY = 1e-3


@pytest.fixture(autouse=True)
def _seed_timm():
    random.seed(0)
    np.random.seed(0)


def plans(steps, batch=128, counts=(50, 70, 90), size=(500, 375), level="full", **options):
    """Steps x batch rows."""
    entries = [np.zeros(count, ENTRY) for count in counts]
    for source in entries:
        source["width"], source["height"] = size
    planner = Planner("abcdef"[: len(counts)], entries, StreamSpec(batch, 224, level, 0))
    part = options.get("part", batch)
    parts = islice(planner.training(options.get("start", 0), part), steps * -(-batch // part))
    return np.concatenate(list(parts)).reshape(steps, batch)


def assert_same_distribution(ours, theirs):
    assert stats.ks_2samp(ours, theirs).pvalue > UNLIKELY


def assert_independent(first, second):
    table = stats.contingency.crosstab(first.ravel(), second.ravel()).count
    assert stats.chi2_contingency(table).pvalue > UNLIKELY


@pytest.mark.parametrize("size", [(500, 375), (200, 500), (500, 4000), (9, 7)])
def test_crops_are_distributed_as_timms(size):
    plan = plans(80, size=size).ravel()
    image = Image.new("L", size)
    draw_crop = RandomResizedCropAndInterpolation.get_params
    y, x, h, w = np.array([draw_crop(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in plan]).T
    width, height = plan["box_width"], plan["box_height"]
    for pair in zip(
        (plan["box_x"], plan["box_y"], width * height, width / height),
        (x, y, w * h, w / h),
        strict=True,
    ):
        assert_same_distribution(*pair)
    assert stats.binomtest(int(plan["flip"].sum()), len(plan)).pvalue > UNLIKELY


def test_crops_stay_inside_degenerate_images():
    for width, height in [(1, 1), (1, 500), (500, 1), (2, 3)]:
        plan = plans(5, size=(width, height))
        for corner, length, limit in (
            ("box_x", "box_width", width),
            ("box_y", "box_height", height),
        ):
            assert plan[length].min() >= 1 and plan[corner].min() >= 0
            assert (plan[corner] + plan[length]).max() <= limit


def test_operations_and_their_arguments_are_distributed_as_timms():
    transform = rand_augment_transform("rand-m9-mstd0.5-inc1", {"translate_const": 100})
    theirs = {op.name: [] for op in transform.ops}
    for op in transform.ops:
        op.aug_fn = lambda _, argument=0, name=op.name, **__: theirs[name].append(argument)
    plan = plans(300).ravel()
    for _ in plan:
        transform(None)
    names = [row.name for row in OPERATIONS]
    assert sorted(theirs) == sorted(names)
    ours = [plan["argument"][plan["operation"] == number] for number in range(len(names))]
    counts = [[len(drawn) for drawn in ours], [len(theirs[name]) for name in names]]
    table = [[*row, 2 * len(plan) - sum(row)] for row in counts]
    assert stats.chi2_contingency(table).pvalue > UNLIKELY
    for drawn, name in zip(ours, names, strict=True):
        assert_same_distribution(drawn, theirs[name])
    assert_independent(plan["operation"][:, 0], plan["operation"][:, 1])


def test_mixing_is_distributed_as_timms():
    plan = plans(5000, batch=2)[:, 0]
    mixup = Mixup(0.8, 1.0)
    draws = [mixup._params_per_batch() for _ in plan]
    patches = [cutmix_bbox_and_lam((224, 224), share) for share, cutmix in draws if cutmix]
    cut = plan[plan["cutmix"] == 1]
    assert stats.binomtest(len(cut), len(plan)).pvalue > UNLIKELY
    assert stats.kstest(plan["share"][plan["cutmix"] == 0], "beta", (0.8, 0.8)).pvalue > UNLIKELY
    assert_same_distribution(cut["share"], [share for _, share in patches])
    assert_same_distribution(cut["patch_x"], [box[2] for box, _ in patches])
    np.testing.assert_allclose(cut["share"], 1 - cut["patch_width"] * cut["patch_height"] / 224**2)


def test_there_is_one_draw_for_each_128_and_the_partner_is_the_group_reversed():
    (plan,) = plans(1, batch=300)
    groups = [range(128), range(128, 256), range(256, 300)]
    assert plan["partner"].tolist() == [slot for group in groups for slot in reversed(group)]
    assert [len(set(plan["share"][group])) for group in groups] == [1, 1, 1]
    assert len(set(plan["share"])) == 3


@pytest.mark.parametrize(("batch", "sources"), [(128, 3), (128, 2), (128, 6), (12, 3), (16, 3)])
def test_the_partners_source_is_independent_of_an_images_own(batch, sources):
    source = plans(3000, batch, counts=[40] * sources)["source"]
    assert_independent(source[:, : batch // 2], source[:, ::-1][:, : batch // 2])


@pytest.mark.parametrize(("batch", "sources"), [(9, 3), (9, 6), (6, 6)])
def test_no_slot_favours_a_source_not_even_the_unmixed_middle_one(batch, sources):
    source = plans(3000, batch, counts=[40] * sources)["source"]
    assert_independent(source, np.broadcast_to(np.arange(batch), source.shape))


def test_no_augmentation_depends_on_the_source():
    plan = plans(300).ravel()
    for decision in (plan["flip"], plan["operation"][:, 0], plan["box_width"] // 100):
        assert_independent(plan["source"], decision)


@pytest.mark.parametrize("sources", [2, 3, 5, 6])
@pytest.mark.parametrize(("micro_batch", "spread"), [(256, 1), (128, 1), (64, 2), (16, 2)])
def test_every_micro_batch_holds_all_sources_in_near_equal_shares(sources, micro_batch, spread):
    source = plans(40, 512, counts=[10, 300, 20, 30, 40, 50][:sources])["source"]
    counts = (source.reshape(-1, micro_batch, 1) == np.arange(sources)).sum(axis=1)
    assert np.ptp(counts, axis=1).max() <= spread


def test_each_source_goes_through_all_its_images_in_a_new_order_each_time():
    plan = plans(6, 100).ravel()
    for source, count in enumerate((50, 70, 90)):
        rows = plan[plan["source"] == source]
        assert rows["position"].tolist() == list(range(200))
        first, second = rows["index"][:count].tolist(), rows["index"][count : 2 * count].tolist()
        assert sorted(first) == sorted(second) == list(range(count)) and first != second


@pytest.mark.parametrize("count", [1, 2, 5, 257])
def test_the_shuffle_puts_any_image_anywhere(count):
    keys = np.random.default_rng(0).integers(0, 2**63, 4000, np.uint64)
    places = np.bincount([permute(key, 0, count) for key in keys], minlength=count)
    assert places.min() > 0 and (count == 1 or stats.chisquare(places).pvalue > UNLIKELY)


def test_a_plan_depends_on_neither_the_start_nor_how_a_step_is_split():
    whole, later = plans(5, 320)[3:], plans(2, 320, start=3, part=128)
    for name in set(whole.dtype.names) - {"partner"}:
        np.testing.assert_array_equal(whole[name], later[name])


def test_each_level_adds_to_the_one_before():
    none, crop, randaug, full = (plans(2, level=x) for x in ("none", "crop", "randaug", "full"))
    assert not none["flip"].any() and (none["box_width"] == 500).all()
    assert (crop["operation"] == SKIP).all() and (randaug["share"] == 1).all()
    np.testing.assert_array_equal(crop["box_x"], full["box_x"])
    np.testing.assert_array_equal(randaug["argument"], full["argument"])


@pytest.mark.parametrize("slots", [range(7), range(100, 200), range(128, 256), range(299, 300)])
def test_any_run_of_slots_has_the_same_rows_and_partners_as_the_whole_step(slots):
    entries = [np.zeros(9, ENTRY)] * 3
    entries[0]["width"] = entries[0]["height"] = 50
    planner = Planner("abc", entries, StreamSpec(300, 32, "full", 0))
    whole, part = next(planner.training(4, 300)), next(planner.training(4, 300, slots))
    rows = part[: len(slots)]
    expected = whole[slots.start : slots.stop]
    assert part["guest"].tolist() == [0] * len(slots) + [1] * (len(part) - len(slots))
    assert len(part) == len({*slots, *expected["partner"]})
    for name in set(whole.dtype.names) - {"partner", "guest"}:
        np.testing.assert_array_equal(rows[name], expected[name])
        np.testing.assert_array_equal(part[rows["partner"]][name], whole[expected["partner"]][name])
