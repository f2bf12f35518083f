"""What the page says of each section. The words describe methods; only numbers give results."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from matplotlib.figure import Figure

from . import claims, pictures
from .results import Rows


@dataclass(frozen=True)
class Section:
    title: str
    text: str  # May name the fields of `Study`, in braces.
    rows: str  # The heading of the first column.
    columns: dict[str, str] | None  # Measures and their headings; None gives each measure a row.
    claims: Callable[[Rows], claims.Claims]
    picture: Callable[[Rows], Figure] | None = None


_ERRORS = {"test": "test error, %", "train": "training error, %"}
_MEMORY = {
    "best": "best test error, %",
    "test": "last test error, %",
    "train": "training error on true labels, %",
    "corrupted": "on corrupted labels, %",
}

SECTIONS = {
    "headline": Section(
        "ERM against mixup",
        "ERM is training on the samples as they are. Mixup has alpha 1 unless another is given.",
        "method",
        _ERRORS,
        claims.headline,
    ),
    "alpha": Section(
        "Alpha",
        "Alpha 0 is ERM. Training error is measured on unmixed images.",
        "alpha",
        _ERRORS,
        claims.alpha,
    ),
    "decay": Section(
        "Weight decay",
        "The paper compares 0.0001 with 0.0005. The sweep goes further, because decay has less "
        "effect in a short run. The claims are about test error.",
        "method, weight decay",
        _ERRORS,
        claims.decay,
    ),
    "corruption": Section(
        "Corrupted labels",
        "A share of the training labels is redrawn from all classes. Dropout alone has rate 0.7, "
        "mixup alone alpha 32, and the two together rate 0.3 and alpha 8; none is tuned. The best "
        "error is the lowest test error over the epochs tested: the first 10, then one in "
        "{test_every}. The last column counts only the labels that changed: 0 means that all were "
        "memorised.",
        "corrupted, method",
        _MEMORY,
        claims.corruption,
        pictures.corruption,
    ),
    "wider": Section(
        "Corrupted labels with more images",
        "Half of the labels are corrupted as above, with four times the images (where the data set "
        "has them) for a quarter of the epochs. This is the one experiment that was chosen after "
        "seeing test results; the others' settings were fixed beforehand.",
        "method",
        _MEMORY,
        claims.wider,
    ),
    "attacks": Section(
        "Adversarial examples",
        "Error on the first {probe_samples:,} test images, when no pixel may move by more than "
        "4/255 or 16/255. I-FGSM takes 10 steps of a tenth of that. Black-box examples are made on "
        "another ERM network, trained on the same images from a different start.",
        "error, %",
        None,
        claims.attacks,
    ),
    "ablation": Section(
        "Ablation",
        "Each row changes only what it names in mixup, which mixes inputs, takes random partners "
        "from all classes and blends labels. Rows marked alone do not mix. Neighbours are "
        "Euclidean, in pixels, over the whole training set. The nearer label is that of the sample "
        "with more weight. SamplePairing has weight one half and the first label, with no unmixed "
        "epochs at the end. The claims are about test error.",
        "variant",
        _ERRORS,
        claims.ablation,
    ),
    "between": Section(
        "Between training points",
        "On lines between {probe_samples:,} random pairs of training images, a miss is a "
        "prediction of neither end's class. The gradient is that of the predicted class's "
        "probability with respect to the pixels; that is this study's choice of output, and "
        "another may rank the methods differently. The table averages lam from 0.1 to 0.9.",
        "method",
        {"miss": "misses, %", "norm": "gradient norm"},
        claims.between,
        pictures.between,
    ),
    "boundary": Section(
        "Decision boundary",
        "Two noisy circles. The unsure area is the share of the square where the probability lies "
        "between 0.1 and 0.9. The picture is of the first seed.",
        "method",
        {"unsure": "unsure area, %"},
        claims.boundary,
        pictures.boundary,
    ),
    "tabular": Section(
        "Tabular data and regression",
        "Each seed holds out a random 30%. For breast-cancer the error is the percentage of wrong "
        "classes. Diabetes is a regression: its error is the root mean square, in standard "
        "deviations of the target.",
        "data, method",
        {"test": "test error", "train": "training error"},
        claims.tabular,
    ),
    "gan": Section(
        "GAN",
        "The data are 8 Gaussians on a ring or 25 on a grid. Both networks have two hidden layers "
        "of 128 and take {gan_steps:,} Adam steps each. With mixup, the discriminator sees mixes "
        "of a real and a generated point (`other=`, alpha 0.2) and learns the real one's weight. "
        "Scores are means over ten checks in the second half of training. The distance is sliced "
        "Wasserstein. A point is on a mode within three standard deviations, and a mode is covered "
        "if it has a tenth of its due share. The picture is of the first seed, with the modes in "
        "grey.",
        "data, discriminator",
        {"distance": "distance to the data", "modes": "modes covered", "close": "on a mode, %"},
        claims.gan,
        pictures.gan,
    ),
}
