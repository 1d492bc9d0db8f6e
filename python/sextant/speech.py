"""Speech to text: training a recogniser from recordings and their transcripts, testing it, and transcribing.

outcome = Trainer("train.tsv", output="digits.sextant").fit()
text = Recognizer(outcome.model).transcribe("call.mp3").text
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from sextant._learning import Audio, Recognizer, TrainingRun, start_speech
from sextant._native import Device
from sextant._training.trainer import Startable

if TYPE_CHECKING:
    from _typeshed import StrPath

__all__ = ["Alternative", "Audio", "Recognizer", "Trainer", "Transcript", "Word"]


@dataclass(frozen=True, kw_only=True)
class Word:
    """A word, and when the model gave its characters. That is mostly within the time that it was said.

    Attributes:
        text: The word.
        start: In seconds from the start of the recording.
        end: In the same way.
        confidence: From 0 to 1: the geometric mean of its characters' probabilities.
    """

    text: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True, kw_only=True)
class Alternative:
    """One result of a beam search.

    Attributes:
        text: The whole recording's.
        score: Its log probability, with that of any language model.
    """

    text: str
    score: float


@dataclass(frozen=True, kw_only=True)
class Transcript:
    """What a recording says.

    Attributes:
        text: With one space between words. It is empty if none was heard.
        words: The words of `text`.
        alternatives: The results of a beam search, best first, of which the first is `text`. Without a search there are
            none.
    """

    text: str
    words: list[Word]
    alternatives: list[Alternative]


class Trainer(Startable):
    """The settings of a run that trains a recogniser. All that is not set follows from the recordings.

    `list` has recordings and their transcripts: TSV, CSV or JSON Lines. The outcome's model is for a `Recognizer`.

    Settings:
        test_data: The list that it is tested on after each epoch. Without one, some recordings are held out.
        weights: The `.sextant` file of a recogniser to start from, with its sizes and features.
        epochs: The passes over the data. A resumed run may have more than at first.
        batch_size: The recordings in a batch.
        learning_rate: The highest rate of the schedule.
        seed: Decides the first weights, the order of the data, its augmentation and dropout.
        features: The logarithms of 40 "mel" bands, or of the whole "spectrogram".
        conv_layers: The number of convolutions.
        conv_channels: The channels of each convolution.
        conv_2d: Whether the filters slide along frequency as well as time, and are as large as Deep Speech 2's.
        rnn_layers: The number of bidirectional GRU layers.
        rnn_size: The units in each direction of each of those.
        cache_bytes: The most memory that features are kept in. Recordings beyond it are read for each epoch.
        output: The `.sextant` file that holds the recogniser and its checkpoint.
        checkpoint_interval: The updates between checkpoints, beside one about every minute.
        resume: Whether the run goes on from the checkpoint in its output.
    """

    def __init__(
        self,
        list: StrPath,
        *,
        test_data: StrPath | None = None,
        weights: StrPath | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        seed: int | None = None,
        features: Literal["mel", "spectrogram"] | None = None,
        conv_layers: int | None = None,
        conv_channels: int | None = None,
        conv_2d: bool | None = None,
        rnn_layers: int | None = None,
        rnn_size: int | None = None,
        cache_bytes: int | None = None,
        output: StrPath | None = None,
        checkpoint_interval: int | None = None,
        resume: bool | None = None,
    ) -> None:
        self._make("speech.Trainer", locals())

    def start(self, device: Device | str | None = None) -> TrainingRun:
        """Reads and checks every recording, and gives a run that has taken no step yet."""
        return start_speech(self, device)
