"""What each release stored opens whole. Later releases must keep these passing."""

import pickle
import pickletools
from pathlib import Path

import pytest
import torch

import fastmix.timm
import fastmix.torch
from fastmix import Mixup

from .cases import assert_same
from .scripts import printed
from .stored import make
from .stored.make import IDS, X

FILES = {path.stem: path for path in sorted(Path(make.__file__).parent.glob("*.pkl"))}
WITH_BATCHES = list(FILES)[1:]


def stored(release, name):
    return pickle.loads(pickle.loads(FILES[release].read_bytes())[name])


@pytest.mark.parametrize("release", FILES)
def test_a_mixer_goes_on_where_it_was(release):
    mix, wanted = stored(release, "mixer"), make.classifier()
    assert repr(mix) == repr(wanted) and mix.state_dict() == wanted.state_dict()
    assert_same(mix(X, IDS), wanted(X, IDS))
    assert not stored(release, "switched off").enabled


@pytest.mark.parametrize("release", FILES)
def test_a_state_goes_on_where_it_was(release):
    mix = make.classifier().replace(seed=0)
    mix.load_state_dict(stored(release, "state"))
    assert_same(mix(X, IDS), make.classifier()(X, IDS))
    assert mix.state_dict()["resumes"] == 1


@pytest.mark.parametrize("release", FILES)
def test_what_holds_a_mixer_opens_too(release):
    samples = [{"x": x, "y": y} for x, y in zip(X, IDS, strict=True)]
    wanted = make.classifier()(X, IDS)
    assert_same(tuple(stored(release, "collate")(samples).values()), wanted)
    assert_same(*stored(release, "loader"), wanted)
    drop_in = stored(release, "drop-in")
    assert isinstance(drop_in, fastmix.timm.FastCollateMixup) and drop_in.mixup_alpha == 0.3
    assert not drop_in.mixup_enabled


@pytest.mark.parametrize("release", WITH_BATCHES)
def test_fields_views_and_assigned_options_are_kept(release):
    mix, batch = stored(release, "views"), {"x": X, "y": IDS, "id": IDS}
    assert repr(mix) == repr(make.with_views())
    assert_same(list(mix(batch).values()), list(make.with_views()(batch).values()))


@pytest.mark.parametrize("release", WITH_BATCHES)
def test_a_stopped_epoch_ends_with_each_sample_once(release):
    for batches in (make.batches(), stored(release, "batches")):
        batches.load_state_dict(stored(release, "mid-epoch"))
        ids = stored(release, "seen") + [batch["id"].tolist() for batch in batches]
        assert sorted(each for batch in ids for each in batch) == list(range(22))


@pytest.mark.parametrize("release", WITH_BATCHES)
def test_a_plan_opens(release):
    mix = make.classifier().replace(mirror="W", seed=0)
    assert_same(mix(X, IDS, plan=stored(release, "plan")), mix(X, IDS))


def test_an_old_pickle_opens_in_a_program_that_has_not_imported_fastmix():
    script = (
        "import pickle, sys; print(pickle.loads(pickle.load(open(sys.argv[1], 'rb'))['mixer']))"
    )
    assert printed(script, FILES["0.1.0"]) == repr(make.classifier())


def test_a_pickle_names_only_the_mixers_class(tmp_path):
    pickled = pickle.dumps(make.with_views(), protocol=2)
    names = {name for code, name, _ in pickletools.genops(pickled) if code.name == "GLOBAL"}
    assert names == {"fastmix.mixup Mixup"}
    torch.save({"mix": make.classifier()}, tmp_path / "checkpoint.pt")
    with torch.serialization.safe_globals([Mixup]):
        assert repr(torch.load(tmp_path / "checkpoint.pt")["mix"]) == repr(make.classifier())


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(ValueError, match="upgrade fastmix"):
        Mixup.__new__(Mixup).__setstate__(Mixup().__getstate__() | {"format": 99})


class Scaled(Mixup):
    def __init__(self, scale):
        self.scale = scale
        super().__init__(seed=0)


class Repeated(fastmix.torch.Collate):
    def __init__(self, mix, times):
        super().__init__(mix)
        self.times = times


def test_subclasses_keep_their_attributes():
    assert pickle.loads(pickle.dumps(Scaled(3))).scale == 3
    assert pickle.loads(pickle.dumps(Repeated(Mixup(), 2))).times == 2
