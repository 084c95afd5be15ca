"""Opening a pretrained model with the Transformers library.

PyTorch and Transformers are optional, so they are imported only inside the functions.
"""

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
from fstlm.formats.audio import SAMPLE_RATE, check_audio_libraries, read_samples
from fstlm.scorers.protocol import Scorer

MAX_SOURCE_TOKENS = 1000  # a model may state a lower limit of its own
# Some tokenisers switch modes between source and target text, so threads must take turns.
_TOKENISER_LOCK = threading.Lock()


def load_pretrained(
    name: str, lower_case: bool, prefix: str | None = None, language: str | None = None
) -> Scorer:
    """Open a causal language model or an encoder-decoder, in single precision.

    No code that comes with the model is run.

    Args:
        name: the model's name on the Hugging Face hub, or its folder.
        lower_case: whether text that is mostly in capitals is scored in lower case.
        prefix: text that an encoder-decoder reads before each source.
        language: the code of the language that Whisper transcribes; English by default.

    Raises:
        InputError: the model cannot be loaded, or an option does not apply to it.
    """
    network, config, hf_tokeniser, feature_extractor = _load_components(name)

    from fstlm.scorers.hf.causal import TransformerScorer
    from fstlm.scorers.hf.seq2seq import Seq2SeqScorer

    takes_audio = feature_extractor is not None
    is_encoder_decoder = config.is_encoder_decoder
    if prefix and (takes_audio or not is_encoder_decoder):
        raise InputError("reads no source text, so it takes no prefix=")
    if language and not takes_audio:
        raise InputError("takes no language=, which is for Whisper")

    token_names = hf_tokeniser.convert_ids_to_tokens(list(range(len(hf_tokeniser))))
    units = [*SPECIAL_UNITS, *map(str, token_names)]
    tokenise = partial(_tokenise, hf_tokeniser, "text_target" if is_encoder_decoder else "text")
    leading_text = " " if takes_audio else ""
    tokeniser = Tokeniser(f"hf:{name}:{lower_case}", units, tokenise, lower_case, leading_text)
    end = hf_tokeniser.eos_token_id

    if takes_audio:
        check_audio_libraries()
        prompt = _whisper_prompt(network.generation_config, language or "en")
        audio_input = partial(_audio_input, feature_extractor)
        return Seq2SeqScorer(network, tokeniser, audio_input, prompt, end, "audio")
    if is_encoder_decoder:
        prompt = _decoder_prompt(network.generation_config)
        text_input = partial(_text_input, hf_tokeniser, config, prefix)
        return Seq2SeqScorer(network, tokeniser, text_input, prompt, end, "text")
    start = end if hf_tokeniser.bos_token_id is None else hf_tokeniser.bos_token_id
    return TransformerScorer(network, tokeniser, start, end)


def _load_components(name: str) -> tuple[Any, Any, Any, Any]:
    """Return the network, its config, its tokeniser, and its audio feature extractor or None."""
    with requires_extra("hf"):
        import torch
        import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        hf_tokeniser = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        feature_extractor = None
        if config.model_type == "whisper":
            model_class = transformers.AutoModelForSpeechSeq2Seq
            feature_extractor = transformers.WhisperFeatureExtractor.from_pretrained(name)
        elif config.is_encoder_decoder:
            model_class = transformers.AutoModelForSeq2SeqLM
        else:
            model_class = transformers.AutoModelForCausalLM
        network, loading_info = model_class.from_pretrained(
            name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
    except Exception as error:  # the hub and each file format have exceptions of their own
        if "trust_remote_code" in str(error):
            raise InputError("needs code of its own, which fstlm does not run") from error
        first_line = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot be loaded as a causal language model or an encoder-decoder: {first_line}"
        ) from error

    if loading_info["missing_keys"]:
        raise InputError(f"lacks parameters such as {min(loading_info['missing_keys'])}")
    has_ordinary_tokens = len(hf_tokeniser) > len(hf_tokeniser.all_special_ids)
    if not has_ordinary_tokens or hf_tokeniser.eos_token_id is None:
        raise InputError("has no tokeniser, or no token for the end of a text")
    network.eval().requires_grad_(False)
    return network, config, hf_tokeniser, feature_extractor


def _decoder_prompt(generation_config: Any) -> list[int]:
    """Return the tokens that a text decoder reads before its output."""
    tokens = generation_config.decoder_start_token_id, generation_config.forced_bos_token_id
    prompt = [token for token in tokens if token is not None]
    if not prompt:
        raise InputError("names no token for its decoder to start with")
    return prompt


def _whisper_prompt(generation_config: Any, language: str) -> list[int]:
    """Return the tokens that ask Whisper for a transcript with no timestamps."""
    prompt = [generation_config.decoder_start_token_id]
    language_tokens = getattr(generation_config, "lang_to_id", None)
    if language_tokens:  # an English-only model has none
        tag = f"<|{language}|>"
        if tag not in language_tokens:
            raise InputError(f"knows no language {language!r}; give a code such as en or de")
        prompt += [language_tokens[tag], generation_config.task_to_id["transcribe"]]
    return [*prompt, generation_config.no_timestamps_token_id]


def _text_input(hf_tokeniser: Any, config: Any, prefix: str | None, source: str) -> Any:
    """Return the encoder's input for a source sentence, [1, tokens], unless it is too long."""
    import torch

    parts = prefix, running_text(split_words(source))
    text = " ".join(part for part in parts if part)
    with _TOKENISER_LOCK:
        tokens = hf_tokeniser(text, split_special_tokens=True)["input_ids"]
    tokens = tokens or [hf_tokeniser.eos_token_id]
    model_limit = getattr(config, "max_position_embeddings", None) or MAX_SOURCE_TOKENS
    limit = min(model_limit, MAX_SOURCE_TOKENS)
    if len(tokens) > limit:
        raise InputError(f"its source has {len(tokens)} tokens, and the limit is {limit}")
    return torch.tensor([tokens])


def _audio_input(feature_extractor: Any, path: PathLike | None) -> Any:
    """Return Whisper's input features for a recording, or for a second of silence with None."""
    samples = (
        np.zeros(SAMPLE_RATE)
        if path is None
        else read_samples(path, feature_extractor.chunk_length)
    )
    return feature_extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features


def _tokenise(hf_tokeniser: Any, side: str, texts: list[str]) -> list[list[int]]:
    """Return each text's units. A word that looks like a special token is treated as plain text.

    Args:
        side: the tokeniser's argument that takes the texts, `text` or `text_target`.
    """
    with _TOKENISER_LOCK:
        batch = hf_tokeniser(**{side: texts}, add_special_tokens=False, split_special_tokens=True)
    return [[token + len(SPECIAL_UNITS) for token in tokens] for tokens in batch["input_ids"]]
