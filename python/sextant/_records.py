"""Results. Their fields go by keyword, so that a new one breaks no program."""

from __future__ import annotations

from dataclasses import dataclass, field


def made(name: str, fields: tuple[object, ...]) -> object:
    """For the extension module: an object of the class of this name, from its fields in their order."""
    cls = globals()[name]
    return cls(**dict(zip(cls.__dataclass_fields__, fields, strict=True)))


@dataclass(frozen=True, kw_only=True)
class DeviceInfo:
    """A device, or a driver that gave none.

    Attributes:
        id: As `Device` takes it.
        name: The product's name.
        usable: Whether it has no problem.
        problem: Why it cannot be used.
        details: Libraries, versions and sizes, for people to read.
    """

    id: str
    name: str
    usable: bool
    problem: str | None
    details: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """One of the classes that a picture may show.

    Attributes:
        class_: Counts from 0.
        label: The class's name, if the model has labels.
        probability: From 0 to 1.
    """

    class_: int
    label: str | None
    probability: float


@dataclass(frozen=True, kw_only=True)
class Detection:
    """Something found in a picture.

    Attributes:
        class_: Counts from 0, which in most detectors is the background.
        label: The class's name, if the model has labels.
        score: The model's confidence.
        box: Left, top, right and bottom, in pixels from the top left corner.
    """

    class_: int
    label: str | None
    score: float
    box: tuple[float, float, float, float]


@dataclass(frozen=True, kw_only=True)
class WorstElement:
    """Where the two sides of a comparison are furthest apart.

    Attributes:
        index: Along each axis.
        got: On the device.
        expected: On the other side.
    """

    index: tuple[int, ...]
    got: float
    expected: float


@dataclass(frozen=True, kw_only=True)
class ComparedTensor:
    """One tensor, held against the other side's. Errors are shares of its largest expected magnitude.

    Attributes:
        name: The model's name for it, or for the tensor that it leads to.
        partial: Whether it is only a value on the way to the tensor of that name.
        fused: Whether the device never stores it.
        shape: Its extents on the device.
        layers: Those that made it from the tensors that were compared before it.
        kernel: The one at fault, else the one that computes it, if a single one does.
        verdict: "agrees" or "near_tie", which are no difference; "inherited", "device_departs" or "other_departs".
        error: The largest difference between the two sides.
        own_error: The most that either side departs from the reference, given that side's own inputs.
        inherited_error: The difference that the two sides' inputs alone would cause.
        tolerance: The largest error that is no difference.
        worst: Where the two sides are furthest apart, if anywhere.
        remark: For people: how many elements differ, or that the shapes or the detections do.
    """

    name: str
    partial: bool
    fused: bool
    shape: tuple[int, ...]
    layers: list[str]
    kernel: str | None
    verdict: str
    error: float
    own_error: float
    inherited_error: float
    tolerance: float
    worst: WorstElement | None
    remark: str | None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Where the answers of a model part, if they do.

    Attributes:
        first_difference: The name of the first tensor that is beyond the tolerance, or None.
        layers: Those that made it.
        kernel: The one at fault.
        worst: Its element that is furthest off.
        tensors: All that were compared, in the order that they are computed.
        ignored: The given names that the model does not have, or does not compute for its outputs.
    """

    first_difference: str | None
    layers: list[str]
    kernel: str | None
    worst: WorstElement | None
    tensors: list[ComparedTensor] = field(repr=False)
    ignored: list[str]


@dataclass(frozen=True, kw_only=True)
class KernelFailure:
    """One variant that failed on one step. The texts are for people to read.

    Attributes:
        case: The case's name.
        step: What the step computes.
        variant: The kernel's name.
        reason: What it did.
        source: Its text, for the first few on a device that compiles.
    """

    case: str
    step: str
    variant: str
    reason: str
    source: str | None = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """What `doctor` found.

    Attributes:
        device: The id of the device.
        passed: How many cases had no kernel fail.
        failed: How many had one fail, or were cut short because the driver kept hanging.
        failures: Each kernel that failed, by case.
    """

    device: str
    passed: int
    failed: int
    failures: list[KernelFailure]


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """What `Model.tune` gained. The times leave out any step that runs on the host.

    Attributes:
        before_ms: One run with the kernels that would have been used.
        after_ms: One run with those that are used from now on.
    """

    before_ms: float
    after_ms: float


@dataclass(frozen=True, kw_only=True)
class Hypothesis:
    """One result of a beam search. Aligning its labels gives its times.

    Attributes:
        labels: Without blanks.
        score: The acoustic score, with the weighted language model and the word bonuses.
        acoustic_score: The log probability of the paths that spell it, as far as the beam kept them.
    """

    labels: list[int]
    score: float
    acoustic_score: float


@dataclass(frozen=True, kw_only=True)
class LabelSpan:
    """A label and the frames that emit it.

    Attributes:
        label: The class.
        frames: Never empty.
        score: The mean log probability of the label in those frames.
    """

    label: int
    frames: range
    score: float


@dataclass(frozen=True, kw_only=True)
class WordSpan:
    """A word and its frames.

    Attributes:
        text: The word.
        frames: From the start of its first label to the end of its last.
        score: The mean log probability in the frames of its labels.
    """

    text: str
    frames: range
    score: float


@dataclass(frozen=True, kw_only=True)
class ErrorCount:
    """Edits and lengths, each summed over a corpus.

    Attributes:
        edits: The fewest substitutions, insertions and deletions.
        length: That of the true texts.
    """

    edits: int
    length: int


@dataclass(frozen=True, kw_only=True)
class ErrorRates:
    """The errors of a corpus, in which a long sample counts for more than a short one.

    Attributes:
        cer: Edits of characters over their number, which can exceed 1. None if every true text is empty.
        wer: The same in words.
        characters: The counts behind `cer`, with the spaces between words.
        words: The counts behind `wer`.
    """

    cer: float | None
    wer: float | None
    characters: ErrorCount
    words: ErrorCount
