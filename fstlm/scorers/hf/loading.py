"""Opening a model that the Transformers library knows."""

import threading
from functools import partial
from typing import Any

import numpy as np

from fstlm.encoding.running_text import running_text
from fstlm.encoding.text import split_words
from fstlm.encoding.tokeniser import Tokeniser
from fstlm.encoding.units import SPECIAL_UNITS
from fstlm.errors import InputError, requires_extra
from fstlm.files import PathLike
from fstlm.formats.audio import RATE, check_libraries, read_samples
from fstlm.scorers.protocol import Scorer

MAX_SOURCE = 1000  # tokens, for a model that states no limit
_ONE_AT_A_TIME = threading.Lock()  # some tokenisers switch between their two sides


def load_pretrained(
    name: str, lowers: bool, prefix: str | None = None, language: str | None = None
) -> Scorer:
    """From the Hugging Face hub or a folder, in single precision. None of its code is run.

    Args:
        prefix: what an encoder-decoder reads before each source.
        language: that Whisper hears; English by default.
    """
    with requires_extra("hf"):
        import torch
        import transformers

    from fstlm.scorers.hf.causal import TransformerScorer
    from fstlm.scorers.hf.seq2seq import Seq2SeqScorer

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        tokens = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        takes_audio = config.model_type == "whisper"
        kinds = transformers.AutoModelForCausalLM, transformers.AutoModelForSeq2SeqLM
        kind = (
            transformers.AutoModelForSpeechSeq2Seq
            if takes_audio
            else kinds[config.is_encoder_decoder]
        )
        hearing = takes_audio and transformers.WhisperFeatureExtractor.from_pretrained(name)
        network, loading = kind.from_pretrained(
            name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
    except Exception as error:  # the hub and each file format have classes of their own
        if "trust_remote_code" in str(error):
            raise InputError("needs code of its own, which fstlm does not run") from error
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot be loaded as a causal language model or an encoder-decoder: {cause}"
        ) from error
    if loading["missing_keys"]:
        raise InputError(f"lacks parameters such as {min(loading['missing_keys'])}")
    if len(tokens) <= len(tokens.all_special_ids) or tokens.eos_token_id is None:
        raise InputError("has no tokeniser, or no token for the end of a text")
    units = [*SPECIAL_UNITS, *map(str, tokens.convert_ids_to_tokens(list(range(len(tokens)))))]
    tokenise = partial(_tokenise, tokens, "text_target" if config.is_encoder_decoder else "text")
    tokeniser = Tokeniser(f"hf:{name}:{lowers}", units, tokenise, lowers, " " * takes_audio)
    network.eval().requires_grad_(False)
    end = tokens.eos_token_id
    if prefix and (takes_audio or not config.is_encoder_decoder):
        raise InputError("reads no source text, so it takes no prefix=")
    if language and not takes_audio:
        raise InputError("takes no language=, which is for Whisper")
    if takes_audio:
        check_libraries()
        opening = _whisper_opening(network.generation_config, language or "en")
        return Seq2SeqScorer(network, tokeniser, partial(_heard, hearing), opening, end, "audio")
    if not config.is_encoder_decoder:
        start = end if tokens.bos_token_id is None else tokens.bos_token_id
        return TransformerScorer(network, tokeniser, start, end)

    def inputs(source: str) -> torch.Tensor:
        text = " ".join(filter(None, [prefix, running_text(split_words(source))]))
        with _ONE_AT_A_TIME:
            read = tokens(text, split_special_tokens=True)["input_ids"] or [end]
        room = min(getattr(config, "max_position_embeddings", None) or MAX_SOURCE, MAX_SOURCE)
        if len(read) > room:
            raise InputError(
                f"its source has {len(read)} tokens, and the model has room for {room}"
            )
        return torch.tensor([read])

    firsts = "decoder_start_token_id", "forced_bos_token_id"
    opening = [n for n in (getattr(network.generation_config, f) for f in firsts) if n is not None]
    if not opening:
        raise InputError("names no token for its decoder to start with")
    return Seq2SeqScorer(network, tokeniser, inputs, opening, end, "text")


def _whisper_opening(settings: Any, language: str) -> list[int]:
    """The tokens that ask for a transcript with no times."""
    asked = []
    if languages := getattr(settings, "lang_to_id", None):
        if (mark := f"<|{language}|>") not in languages:
            raise InputError(f"knows no language {language!r}; give a code such as en or de")
        asked = [languages[mark], settings.task_to_id["transcribe"]]
    return [settings.decoder_start_token_id, *asked, settings.no_timestamps_token_id]


def _heard(hearing: Any, path: PathLike | None) -> Any:
    samples = np.zeros(RATE) if path is None else read_samples(path, hearing.chunk_length)
    return hearing(samples, sampling_rate=RATE, return_tensors="pt").input_features


def _tokenise(tokens: Any, side: str, texts: list[str]) -> list[list[int]]:
    """A word that looks like one of the model's own marks stays text."""
    with _ONE_AT_A_TIME:
        strings = tokens(**{side: texts}, add_special_tokens=False, split_special_tokens=True)
    return [[token + len(SPECIAL_UNITS) for token in string] for string in strings["input_ids"]]
