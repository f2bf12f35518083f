"""Property-based cases over shapes, strides, dtypes, layouts and plans."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from hypothesis import strategies as st

import fastmix
from fastmix.backends.descriptions import BLENDED
from fastmix.options.layout import cut_axes

LAYOUTS = ["N", "NT", "NCT", "NTC", "NHW", "NCHW", "NCHW", "NHWC", "NHWC", "NCTHW", "NTCHW",
           "NDHWC", "NHCW", "NWH"]  # fmt: skip
RESULTS = [(dtype, last) for last in (False, True) for dtype in ("float32", "bfloat16", "float16")]


def values(shape, dtype, rng, special=False):
    """A tensor that spans the dtype's range."""
    native = getattr(torch, dtype)
    if not native.is_floating_point:
        info = np.iinfo(dtype)
        return torch.from_numpy(rng.integers(info.min, info.max, shape, dtype, endpoint=True))
    array = np.asarray(rng.normal(size=shape) * 100)
    if special:
        odd = rng.random(shape) < 0.02
        array[odd] = rng.choice([np.nan, np.inf, -np.inf, -0.0], odd.sum())
    return torch.from_numpy(array).to(native)


def arranged(x, memory, seed, device):
    """A copy of `x` on the device, in memory of the given sort and no larger than it needs."""
    rng, shape = np.random.default_rng(seed), list(x.shape)
    if memory == "permuted":
        order = [0, *(1 + rng.permutation(x.ndim - 1)).tolist()]
        store = x.new_empty([shape[i] for i in order], device=device)
        view = store.permute(np.argsort(order).tolist())
    elif memory == "misaligned":
        skip = int(rng.integers(1, 16))
        view = x.new_empty(x.numel() + skip, device=device)[skip:].view(shape)
    elif memory == "sliced":
        axis = int(rng.integers(x.ndim))
        shape[axis] *= 2
        view = x.new_empty(shape, device=device)[(slice(None),) * axis + (slice(1, None, 2),)]
    else:
        view = x.new_empty(shape, device=device)
    return view.copy_(x)


@dataclass
class Case:
    options: dict
    shape: tuple
    dtype: str
    memory: str
    labels: str
    plan: str
    second: bool
    inplace: bool
    seed: int

    def mixer(self, backend):
        return fastmix.Mixup(**self.options, seed=self.seed, backend=backend)

    def make_plan(self):
        drawn = self.mixer("reference").draw(self.shape)
        if self.plan == "drawn":
            return drawn
        rng, size = np.random.default_rng(self.seed), self.shape[0]
        partner = (
            rng.permutation(size) if self.plan == "permutation" else rng.integers(size, size=size)
        )
        if drawn.partner.ndim > 1 or drawn.mask is not None:
            return self._wider_plan(drawn, rng)
        if drawn.box is not None:
            return fastmix.Plan(partner, drawn.lam, drawn.box)
        return fastmix.Plan(partner, rng.choice([0, 1, 0.5, rng.random(), rng.random()], size))

    def _wider_plan(self, drawn, rng):
        size, count = self.shape[0], drawn.lam[0].size
        partner = rng.integers(size, size=drawn.partner.shape)
        weights = rng.dirichlet([1] * count, size) * (rng.random((size, count)) < 0.7)
        weights[:, -1] += 1 - weights.sum(1).round(12)
        if self.plan == "permutation" and drawn.mask is not None:
            soft = rng.choice([0, 1, 0.5, 0.3], (rng.choice([1, size]), *drawn.mask.shape[1:]))
            return fastmix.Plan(partner, mask=soft)
        if drawn.mask is not None:
            return fastmix.Plan(partner, mask=drawn.mask, label_lam=rng.random(size))
        if self.plan == "permutation" or "float" not in self.dtype:
            return fastmix.Plan(partner, weights.clip(0, 1))
        return fastmix.Plan(partner, 3 * weights - 2 / count, label_lam=weights[::-1].clip(0, 1))

    def batch(self, which, device):
        rng = np.random.default_rng([self.seed, which])
        x = arranged(values(self.shape, self.dtype, rng, True), self.memory, self.seed, device)
        size, classes = self.shape[0], self.options["num_classes"]
        form, dtype = self.labels.split()
        if form == "ids":
            y = rng.integers(min(classes, 100), size=size)
        else:
            y = rng.random((size, classes))
            y = y if "float" in dtype else y < 0.3
        y = torch.from_numpy(y).to(getattr(torch, dtype))
        return x, y.numpy() if self.seed % 3 == 0 else y.to(device)

    def run(self, backend, device="cpu"):
        x, y = self.batch(0, device)
        other = self.batch(1, device) if self.second else None
        before = x.clone()
        out, targets = self.mixer(backend)(
            x, y, plan=self.make_plan(), other=other, inplace=self.inplace
        )
        if self.inplace:
            assert out is x
        else:
            assert_same(x, before)
        return out, targets


@st.composite
def cases(draw, dtypes=BLENDED, layouts=LAYOUTS):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    layout, dtype = pick(*layouts), pick(*dtypes)
    longest = {1: 1, 2: 700, 3: 70, 4: 24, 5: 9}[len(layout)]
    side = st.integers(1, longest) | st.sampled_from([8, 16, longest])
    shape = [pick(1, 3, 3, 4, 6) if letter == "C" else draw(side) for letter in layout]
    shape[0] = pick(2, 5, 8, 1, 3, 19, 40)
    cuts = layout != "N" and draw(st.booleans())
    targets = pick("blend", "blend", "union", "nearest", "pair")
    options = {
        "num_classes": pick(2, 10, 130),
        "alpha": pick(1.0, 0.02, 0.0) if cuts else pick(1.0, 0.02),
        "cutmix_alpha": float(cuts),
        "prob": pick(1.0, 1.0, 0.7),
        "per": pick("batch", "sample"),
        "pairing": pick("shuffle", "flip", "roll"),
        "label_smoothing": 0.0 if targets == "pair" else pick(0.0, 0.1),
        "targets": targets,
        "layout": layout,
    }
    labels = pick("ids", "rows")
    if labels == "ids":
        labels += pick(" int64", " int32", " uint8", " float32")
        options["ignore_index"] = pick(None, 1)
    else:
        labels += pick(" float32", " bool", " float16", " int64", " float64")
    mode = pick("plain", "normalize", "inplace")
    if mode == "normalize":
        channels = shape[layout.index("C")] if "C" in layout else 1
        options["normalize"] = fastmix.Normalize(
            np.linspace(0.3, 0.6, channels),
            np.linspace(0.2, 0.3, channels),
            # Each form of result is a compilation, so only uint8 has them all.
            *pick(*(RESULTS if dtype == "uint8" else RESULTS[BLENDED.index(dtype) % 3 :: 3])),
        )
    return Case(
        options,
        tuple(shape),
        dtype,
        pick("dense", "dense", "permuted", "misaligned", "sliced"),
        labels,
        pick("drawn", "drawn", "permutation", "any"),
        pick(False, False, True),
        mode == "inplace",
        draw(st.integers(0, 2**32)),
    )


@st.composite
def with_regions(draw, of_pairs, kind):
    """Cases whose mixer has this `cut`, or for "sources", blends more than two."""
    case = draw(of_pairs)
    options, per = case.options, case.options["per"]
    if kind != "sources":
        options |= {"cut": kind, "cutmix_alpha": 1.0, "alpha": draw(st.sampled_from([0, 0, 1]))}
    else:
        options["alpha"] = options["alpha"] or 0.02
    if options["alpha"] and (kind != "fourier" or per == "batch"):
        options["sources"] = draw(st.integers(2 + (kind == "sources"), 4 + (kind == "sources")))
    if kind == "mosaic" or options.get("sources", 2) > 2:
        options["pairing"] = options["pairing"].replace("flip", "shuffle")
        options["targets"] = options["targets"].replace("pair", "blend")
    options["dominant"] = draw(st.booleans())
    return case


@dataclass
class ViewCase(Case):
    """`shape` is the batch's; with an `index`, the arrays have `rows` rows."""

    index: str
    rows: int

    def run(self, backend, device="cpu"):
        whole = replace(self, shape=(self.rows, *self.shape[1:])) if self.index else self
        x, y = whole.batch(0, device)
        other = whole.batch(1, device) if self.second else None
        index = np.random.default_rng(self.seed).integers(self.rows, size=self.shape[0])
        if self.index == "device":
            index = torch.from_numpy(index).to(device, torch.int32)
        plan = None if self.plan == "drawn" else self.make_plan()
        return self.mixer(backend)(
            x, y, plan=plan, other=other, index=index if self.index else None
        )


@st.composite
def view_cases(draw, dtype, layout, channels, result, erase):
    """The arguments choose the compiled code; all else is drawn."""

    def pick(*choices):
        return draw(st.sampled_from(choices))

    case = draw(cases([dtype], [layout]))
    case.shape = tuple(channels if c == "C" else n for c, n in zip(layout, case.shape, strict=True))
    options, sizes = case.options, [case.shape[axis] for axis in cut_axes(layout)]
    mean = np.linspace(0.3, 0.6, channels)
    options["normalize"] = result and fastmix.Normalize(mean, 0.3, *result)
    values = st.sampled_from([0, 7, tuple(range(1, channels + 1))])
    if pick(True, True, False):
        options["crop"] = fastmix.Crop(
            [draw(st.integers(1, size + 3) | st.sampled_from([size, 16, 32])) for size in sizes],
            [pick(0, 0, 1, 4) for _ in 2 * sizes],
            draw(values),
            pick("constant", "constant", "reflect"),
        )
    letters = layout[1:].replace("C", "" if "crop" in options else "C")
    options["mirror"] = "".join(draw(st.lists(st.sampled_from(letters), unique=True)))
    if erase:
        value = draw(values | st.just("random") if "float" in dtype or result else values)
        options["erase"] = fastmix.Erase(0.8, value=value, after_mix=erase == "after")
    index = pick("", "host", "device")
    return ViewCase(**vars(case) | {"inplace": False}, index=index, rows=pick(1, 7, 30))


def assert_same(got, wanted):
    """Bit for bit, NaN payloads aside."""
    if isinstance(wanted, tuple | list):
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair)
        return
    got, wanted = torch.as_tensor(got).cpu(), torch.as_tensor(wanted).cpu()
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    got, wanted = got.double().numpy(), wanted.double().numpy()
    np.testing.assert_array_equal(got, wanted)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[wanted == 0]))
