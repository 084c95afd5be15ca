"""Opening a model that the Transformers library knows."""

from functools import partial
from typing import Any

from fstlm.encoding.tokeniser import Tokeniser
from fstlm.encoding.units import SPECIAL_UNITS
from fstlm.errors import InputError, needing
from fstlm.scorers.protocol import Scorer


def load_pretrained(name: str, lowers: bool) -> Scorer:
    """From the Hugging Face hub or a folder, in single precision. None of its code is run."""
    with needing("hf"):
        import torch
        import transformers

    from fstlm.scorers.transformer import TransformerScorer

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        tokens = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        network, loading = transformers.AutoModelForCausalLM.from_pretrained(
            name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
    except Exception as error:  # the hub and each file format have classes of their own
        if "trust_remote_code" in str(error):
            raise InputError("needs code of its own, which fstlm does not run") from error
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot be loaded as a causal language model: {cause}") from error
    if loading["missing_keys"]:
        raise InputError(f"lacks parameters such as {min(loading['missing_keys'])}")
    if len(tokens) <= len(tokens.all_special_ids) or tokens.eos_token_id is None:
        raise InputError("has no tokeniser, or no token for the end of a text")
    units = [*SPECIAL_UNITS, *map(str, tokens.convert_ids_to_tokens(list(range(len(tokens)))))]
    tokeniser = Tokeniser(f"hf:{name}:{lowers}", units, partial(_tokenise, tokens), lowers)
    start = tokens.eos_token_id if tokens.bos_token_id is None else tokens.bos_token_id
    network.eval().requires_grad_(False)
    return TransformerScorer(network, tokeniser, start, tokens.eos_token_id)


def _tokenise(tokens: Any, texts: list[str]) -> list[list[int]]:
    """A word that looks like one of the model's own marks stays text."""
    strings = tokens(texts, add_special_tokens=False, split_special_tokens=True)["input_ids"]
    return [[token + len(SPECIAL_UNITS) for token in string] for string in strings]
