"""Opening a model that the Transformers library knows."""

from functools import partial
from typing import Any

from fstlm.encoding.running_text import running_text
from fstlm.encoding.text import split_words
from fstlm.encoding.tokeniser import Tokeniser
from fstlm.encoding.units import SPECIAL_UNITS
from fstlm.errors import InputError, needing
from fstlm.scorers.protocol import Scorer


def load_pretrained(name: str, lowers: bool, prefix: str | None = None) -> Scorer:
    """From the Hugging Face hub or a folder, in single precision. None of its code is run.

    Args:
        prefix: what an encoder-decoder reads before each source.
    """
    with needing("hf"):
        import torch
        import transformers

    from fstlm.scorers.seq2seq import Seq2SeqScorer
    from fstlm.scorers.transformer import TransformerScorer

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        tokens = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        kinds = transformers.AutoModelForCausalLM, transformers.AutoModelForSeq2SeqLM
        network, loading = kinds[config.is_encoder_decoder].from_pretrained(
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
    tokeniser = Tokeniser(f"hf:{name}:{lowers}", units, tokenise, lowers)
    network.eval().requires_grad_(False)
    if not config.is_encoder_decoder:
        if prefix:
            raise InputError("reads no source, so it takes no prefix=; --prompt gives it context")
        start = tokens.eos_token_id if tokens.bos_token_id is None else tokens.bos_token_id
        return TransformerScorer(network, tokeniser, start, tokens.eos_token_id)

    def inputs(source: str) -> list[int]:
        text = " ".join(filter(None, [prefix, running_text(split_words(source))]))
        return tokens(text, split_special_tokens=True)["input_ids"] or [tokens.eos_token_id]

    firsts = "decoder_start_token_id", "forced_bos_token_id"
    opening = [n for n in (getattr(network.generation_config, f) for f in firsts) if n is not None]
    if not opening:
        raise InputError("names no token for its decoder to start with")
    return Seq2SeqScorer(network, tokeniser, inputs, opening, tokens.eos_token_id)


def _tokenise(tokens: Any, side: str, texts: list[str]) -> list[list[int]]:
    """A word that looks like one of the model's own marks stays text."""
    strings = tokens(**{side: texts}, add_special_tokens=False, split_special_tokens=True)
    return [[token + len(SPECIAL_UNITS) for token in string] for string in strings["input_ids"]]
