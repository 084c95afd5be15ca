"""A CTC decoder with the methods, arguments and results of pyctcdecode 0.5."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fstlm.ctc.alphabet import Alphabet, search_labels
from fstlm.ctc.errors import DecoderError, as_value_errors, check_number
from fstlm.ctc.language_model import LanguageModel
from fstlm.errors import error_context, requires_extra
from fstlm.files import PathLike, read_lines, write_folder
from fstlm.formats.hotword_lists import as_phrases
from fstlm.lattice.graph import CTC, WORDS
from fstlm.lattice.hypothesis import Hypothesis
from fstlm.lattice.lattice import Lattice
from fstlm.pipeline.recognisers import load_output
from fstlm.search import defaults
from fstlm.search.ctc.labels import LabelKind
from fstlm.search.ctc.search import CtcSearch, CtcSettings
from fstlm.search.hotwords import HOTWORDS, Hotwords

log = logging.getLogger(__name__)

ALPHABET_FILE = "alphabet.json"
MODEL_FOLDER = "language_model"
LM_NAME = "ngram"  # in a lattice, so that a rescoring model can have the default name
COST_TOLERANCE = 1e-6

LmState = tuple[str, ...]  # the latest words, as many as the model can see
WordFrames = list[tuple[str, tuple[int, int]]]
Beam = tuple[str, LmState | None, WordFrames, float, float]
BatchBeam = tuple[str, WordFrames, float, float]
Answer = TypeVar("Answer")


class _Job(NamedTuple):
    """The search as the arguments of one call set it up."""

    search: CtcSearch
    weights: dict[str, float]
    hotwords: Hotwords | None
    context: LmState


class BeamSearchDecoderCTC:
    """A CTC beam search decoder with pyctcdecode's interface. `build_ctcdecoder` makes one.

    Threads may share a decoder, and it can be pickled. Bad input raises an error that is both a
    `ValueError` and a `fstlm.InputError`.

    Args:
        alphabet: The acoustic model's labels.
        language_model: The n-gram model and its weights, if there is one.

    Raises:
        ValueError: The labels cannot spell most of the model's words.
    """

    @as_value_errors()
    def __init__(self, alphabet: Alphabet, language_model: LanguageModel | None = None) -> None:
        if not isinstance(language_model, LanguageModel | None):
            raise DecoderError("language_model must be one fstlm.ctc.LanguageModel, or None")
        self._alphabet = alphabet
        self._language_model = language_model
        labels = search_labels(alphabet)
        self._space = "" if labels.kind is LabelKind.UNSPACED else " "
        self._search: CtcSearch | None
        if language_model is None:
            self._search = CtcSearch(labels)
        else:
            lm = language_model.bundled()
            self._search = CtcSearch(labels, lm.model, lm_name=LM_NAME, vocabulary=lm.vocabulary)

    def __reduce__(self) -> tuple[Any, ...]:
        self._open_search()
        return type(self), (self._alphabet, self._language_model)

    @as_value_errors()
    def decode(
        self,
        logits: Any,
        beam_width: int = 100,
        beam_prune_logp: float = -10.0,
        token_min_logp: float = -5.0,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = 10.0,
        lm_start_state: LmState | None = None,
    ) -> str:
        """Return the best transcript of one recording.

        Args:
            logits: A NumPy array or PyTorch tensor of [frames, labels]: logits, log probabilities
                or probabilities.
            beam_width: The most hypotheses that survive a frame.
            beam_prune_logp: Hypotheses whose score is further than this below the best are pruned.
            token_min_logp: A label with a lower log probability is tried only if it is the best of
                its frame.
            hotwords: Words to favour. Each word of a phrase is favoured by itself.
            hotword_weight: The bonus for each occurrence of one of those words.
            lm_start_state: The LM state of a beam from `decode_beams`, to go on from its words.

        Raises:
            ValueError: `logits` has the wrong shape or has NaN, or an argument is out of range.
        """
        pruning = beam_width, beam_prune_logp, token_min_logp
        return self._text(self._job(*pruning, hotwords, hotword_weight, lm_start_state), logits)

    @as_value_errors()
    def decode_beams(
        self,
        logits: Any,
        beam_width: int = 100,
        beam_prune_logp: float = -10.0,
        token_min_logp: float = -5.0,
        prune_history: bool = False,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = 10.0,
        lm_start_state: LmState | None = None,
    ) -> list[Beam]:
        """Return the n-best list: up to `beam_width` transcripts within `beam_prune_logp`.

        With `prune_history`, of those that end in the same n-gram only the best is kept. The other
        arguments and the errors are those of `decode`.

        Returns:
            `(text, lm_state, [(word, (start_frame, end_frame))], logit_score, lm_score)` for each,
            best first. A word's end frame is the one after its last. `logit_score` is the log
            probability of the text's best alignment, and `lm_score` is that plus the weighted LM
            score and the bonuses. `lm_state` is None if there is no LM.
        """
        pruning = beam_width, beam_prune_logp, token_min_logp
        job = self._job(*pruning, hotwords, hotword_weight, lm_start_state)
        return self._beams(job, logits, prune_history)

    @as_value_errors()
    def decode_lattice(
        self,
        logits: Any,
        beam_width: int = 100,
        beam_prune_logp: float = -10.0,
        token_min_logp: float = -5.0,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = 10.0,
        lm_start_state: LmState | None = None,
        *,
        key: str = "1",
        frame_shift: float = defaults.CTC_FRAME_SHIFT,
    ) -> Lattice:
        """Return the word lattice of one recording, whose best path is what `decode` returns.

        `key` is its utterance ID, and `frame_shift` the seconds from one frame to the next. The
        other arguments and the errors are those of `decode`. A lower `token_min_logp` gives a
        richer lattice.

        Returns:
            A lattice with word times and the costs `ctc`, `ngram` if there is an LM, and `hotwords`
            if there are any. Its default weights are the decoder's.
        """
        pruning = beam_width, beam_prune_logp, token_min_logp
        job = self._job(*pruning, hotwords, hotword_weight, lm_start_state)
        return job.search.decode(key, _as_array(logits), job.weights, job.hotwords, frame_shift)

    @as_value_errors()
    def decode_batch(
        self,
        pool: Any,
        logits_list: Iterable[Any],
        beam_width: int = 100,
        beam_prune_logp: float = -10.0,
        token_min_logp: float = -5.0,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = 10.0,
    ) -> list[str]:
        """Return the best transcript of each recording in a list, or in a padded batch.

        `pool` is a `multiprocessing` pool of any kind, or None for one thread. The search runs in
        as many threads of this process as the pool has workers, so nothing is copied to them. The
        other arguments and the errors are those of `decode`.
        """
        job = self._job(beam_width, beam_prune_logp, token_min_logp, hotwords, hotword_weight)
        return _map(lambda logits: self._text(job, logits), logits_list, pool)

    @as_value_errors()
    def decode_beams_batch(
        self,
        pool: Any,
        logits_list: Iterable[Any],
        beam_width: int = 100,
        beam_prune_logp: float = -10.0,
        token_min_logp: float = -5.0,
        prune_history: bool = False,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = 10.0,
    ) -> list[list[BatchBeam]]:
        """Return each recording's beams, as `decode_beams` does but without their LM states.

        `pool` is as for `decode_batch`.
        """
        job = self._job(beam_width, beam_prune_logp, token_min_logp, hotwords, hotword_weight)

        def beams_of(logits: Any) -> list[BatchBeam]:
            return [(beam[0], *beam[2:]) for beam in self._beams(job, logits, prune_history)]

        return _map(beams_of, logits_list, pool)

    def reset_params(
        self,
        alpha: float | None = None,
        beta: float | None = None,
        unk_score_offset: float | None = None,
        lm_score_boundary: bool | None = None,
    ) -> None:
        """Change those of the LM's parameters that are given. With no LM, this only warns.

        Raises:
            ValueError: A weight is not a finite number, or `lm_score_boundary` is not a bool.
        """
        self._open_search()
        params = {"alpha": alpha, "beta": beta, "unk_score_offset": unk_score_offset}
        params["score_boundary"] = lm_score_boundary
        if self._language_model is not None:
            self._language_model.reset_params(**params)
        elif any(value is not None for value in params.values()):
            log.warning("reset_params has no effect, since the decoder has no language model")

    def cleanup(self) -> None:
        """Release the language model at once. The decoder cannot be used afterwards."""
        self._search = None
        self._language_model = None

    @as_value_errors()
    def save_to_dir(self, filepath: PathLike) -> None:
        """Write `alphabet.json` and any `language_model` folder, which pyctcdecode can load.

        Raises:
            ValueError: The folder has another language model.
        """
        self._open_search()
        model_folder = Path(filepath, MODEL_FOLDER)
        if self._language_model is not None:
            self._language_model.save_to_dir(model_folder)
        elif model_folder.exists():
            raise DecoderError(
                f"{filepath}: already has a {MODEL_FOLDER}, and this decoder has none"
            )
        write_folder(filepath, {ALPHABET_FILE: self._alphabet.dumps().encode()})

    @classmethod
    @as_value_errors()
    def load_from_dir(
        cls, filepath: PathLike, unigram_encoding: str | None = None
    ) -> "BeamSearchDecoderCTC":
        """Load a folder that this class, pyctcdecode or `Wav2Vec2ProcessorWithLM` saved.

        Raises:
            ValueError: A file is missing or damaged, or `unigram_encoding` is not UTF-8.
        """
        alphabet_file = Path(filepath, ALPHABET_FILE)
        content = "\n".join(read_lines(alphabet_file))
        with error_context(alphabet_file):
            alphabet = Alphabet.loads(content)
        model_folder = Path(filepath, MODEL_FOLDER)
        if not model_folder.exists():
            return cls(alphabet)
        return cls(alphabet, LanguageModel.load_from_dir(model_folder, unigram_encoding))

    @classmethod
    @as_value_errors()
    def load_from_hf_hub(
        cls, model_id: str, cache_dir: PathLike | None = None, **kwargs: Any
    ) -> "BeamSearchDecoderCTC":
        """Download a decoder's files from the Hugging Face Hub, and load them.

        The arguments are those of `huggingface_hub.snapshot_download`.
        """
        with requires_extra("hf"):
            from huggingface_hub import snapshot_download
        options: dict[str, Any] = {"allow_patterns": [ALPHABET_FILE, f"{MODEL_FOLDER}/*"], **kwargs}
        cache = None if cache_dir is None else Path(cache_dir)
        return cls.load_from_dir(snapshot_download(model_id, cache_dir=cache, **options))

    def _open_search(self) -> CtcSearch:
        if self._search is None:
            raise DecoderError("the decoder cannot be used after cleanup()")
        return self._search

    def _job(
        self,
        beam_width: int,
        beam_prune_logp: float,
        token_min_logp: float,
        hotwords: Iterable[str] | None,
        hotword_weight: float,
        lm_start_state: LmState | None = None,
    ) -> _Job:
        """Check the arguments of a call, and convert them to the search's settings and weights."""
        search = self._open_search()
        settings = _pruning(beam_width, beam_prune_logp, token_min_logp, search.labels.columns)
        check_number("hotword_weight", hotword_weight)
        weights = {HOTWORDS: hotword_weight}
        if self._language_model is not None:
            lm = self._language_model.bundled()
            settings = lm.adjust(settings)
            weights |= {LM_NAME: lm.weight, WORDS: lm.word_penalty}

        context = self._context(lm_start_state)
        phrases = () if hotwords is None else as_phrases(hotwords)
        automaton = _compile_hotwords(phrases) if phrases else None
        return _Job(
            search.with_settings(settings).with_context(context), weights, automaton, context
        )

    def _context(self, state: object) -> LmState:
        """Return the words of an `lm_start_state`, or raise DecoderError if it is unusable."""
        if state is None:
            return ()
        if self._language_model is None:
            raise DecoderError("lm_start_state needs a decoder with a language model")
        if not (isinstance(state, tuple) and all(isinstance(word, str) for word in state)):
            raise DecoderError("lm_start_state must be a state from decode_beams: a tuple of words")
        return state

    def _text(self, job: _Job, logits: Any) -> str:
        words = job.search.best_words(_as_array(logits), job.weights, job.hotwords)
        return self._space.join(words)

    def _beams(self, job: _Job, logits: Any, prune_history: bool) -> list[Beam]:
        emissions = _as_array(logits)
        lattice = job.search.decode("", emissions, job.weights, job.hotwords, frame_shift=1)
        settings = job.search.settings
        hypotheses = lattice.nbest(settings.max_active)
        max_cost = hypotheses[0].cost + (settings.beam or 0) + COST_TOLERANCE
        order = self._language_model.order if self._language_model else 1

        beams: dict[Sequence[str], Beam] = {}
        for hypothesis in hypotheses:
            beam = self._beam(hypothesis, job.context)
            identity = hypothesis.words[-max(order, 2) :] if prune_history else beam[0]
            if hypothesis.cost <= max_cost:
                beams.setdefault(identity, beam)
        return list(beams.values())

    def _beam(self, hypothesis: Hypothesis, context: LmState) -> Beam:
        """Convert a hypothesis, whose times are in frames, to pyctcdecode's tuple."""
        state = None
        if self._language_model is not None:
            history = *context, *hypothesis.words
            state = history[max(0, len(history) + 1 - self._language_model.order) :]
        frames = [(round(start), round(end)) for start, end in hypothesis.times or ()]
        word_frames = list(zip(hypothesis.words, frames, strict=True))
        text = self._space.join(hypothesis.words)
        return text, state, word_frames, -hypothesis.scores[CTC], -hypothesis.cost


def build_ctcdecoder(
    labels: Iterable[str],
    kenlm_model_path: Any = None,
    unigrams: Iterable[str] | None = None,
    alpha: float = 0.5,
    beta: float = 1.5,
    unk_score_offset: float = -10.0,
    lm_score_boundary: bool = True,
) -> BeamSearchDecoderCTC:
    """Build a CTC decoder, as pyctcdecode's function of this name does.

    Args:
        labels: The acoustic model's labels, as for `Alphabet.build_alphabet`.
        kenlm_model_path: The path of an ARPA, KenLM binary or `.ngram` file, or a word model from
            `fstlm.estimate`. Without one, the arguments that follow have no effect.
        unigrams: The words to know. The model's other words are then OOV. By default it knows all.
        alpha: The weight of the model's natural log probabilities.
        beta: The bonus for each word.
        unk_score_offset: What an OOV word of six letters adds to the base-10 log probability of
            `<unk>`. A longer word pays more, and a shorter one less.
        lm_score_boundary: Whether `<s>` and `</s>` are scored.

    Returns:
        The decoder.

    Raises:
        ValueError: The labels are unusable, the model cannot be loaded or is in another alphabet,
            or a weight is not a finite number.

    Example:
        ```python
        decoder = build_ctcdecoder(labels, "lm.arpa", alpha=0.5, beta=1.0)
        text = decoder.decode(logits)
        ```
    """
    alphabet = Alphabet.build_alphabet(labels)
    params = alpha, beta, unk_score_offset, lm_score_boundary
    if kenlm_model_path is not None:
        return BeamSearchDecoderCTC(alphabet, LanguageModel(kenlm_model_path, unigrams, *params))
    if unigrams is not None or params != (0.5, 1.5, -10.0, True):
        log.warning("unigrams and the LM's weights have no effect without kenlm_model_path")
    return BeamSearchDecoderCTC(alphabet)


def _pruning(
    beam_width: int, beam_prune_logp: float, token_min_logp: float, label_count: int
) -> CtcSettings:
    """Return the search's settings for pyctcdecode's three limits, with no others."""
    if not isinstance(beam_width, Integral) or beam_width < 1:
        raise DecoderError(f"beam_width must be a whole number, 1 or more, not {beam_width!r}")
    check_number("beam_prune_logp", beam_prune_logp, finite=False)
    check_number("token_min_logp", token_min_logp, finite=False)
    if beam_prune_logp > 0:
        raise DecoderError(f"beam_prune_logp must be 0 or less, not {beam_prune_logp}")
    return CtcSettings(
        beam=-beam_prune_logp,
        max_active=int(beam_width),
        max_labels=label_count,
        max_label_cost=-token_min_logp,
    )


def _as_array(logits: Any) -> Any:
    """Copy a tensor to NumPy, and convert integer logits, which pyctcdecode accepts, to floats."""
    array = load_output(logits)
    is_integer = isinstance(array, np.ndarray) and array.dtype.kind in "iu"
    return array.astype(np.float32) if is_integer else array


@lru_cache(maxsize=4)
def _compile_hotwords(phrases: tuple[str, ...]) -> Hotwords:
    """Return an automaton that rewards each word of the phrases by itself, whatever its length."""
    return Hotwords(" ".join(phrases).split(), per_word=True)


def _map(decode: Callable[[Any], Answer], recordings: Iterable[Any], pool: Any) -> list[Answer]:
    """Decode each recording, in as many threads as the pool has workers."""

    def decode_numbered(numbered: tuple[int, Any]) -> Answer:
        index, logits = numbered
        with error_context(f"logits_list[{index}]"):
            return decode(logits)

    if pool is None:
        return list(map(decode_numbered, enumerate(recordings)))
    if not hasattr(pool, "map"):
        raise DecoderError("the first argument must be a multiprocessing pool or None")
    with ThreadPoolExecutor(getattr(pool, "_processes", os.cpu_count())) as threads:
        return list(threads.map(decode_numbered, enumerate(recordings)))
