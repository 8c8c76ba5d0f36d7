"""Mistral, or any causal language model, as a text encoder."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from torch import Tensor
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.utils import logging

from copt_uda.errors import UserError, listing
from copt_uda.text.dense.hub import loading

from .encoder import device


class CausalLMEncoder:
    """The mean of the last hidden states of a prompt's own tokens. The model still sees any BOS token."""

    def __init__(self, model: str) -> None:
        logging.set_verbosity_error()  # or it reports the unused language-model head
        self.model = model
        with loading(model):
            config = AutoConfig.from_pretrained(model, trust_remote_code=False)
            if config.is_encoder_decoder:
                raise UserError(f"{model} is not a causal language model. Try --encoder sentence.")
            self._tokenizer = AutoTokenizer.from_pretrained(model, trust_remote_code=False)
        self.max_tokens: float = getattr(config.get_text_config(), "max_position_embeddings", None) or math.inf

    @cached_property
    def _network(self) -> Any:
        with loading(self.model):
            network, report = AutoModel.from_pretrained(
                self.model, dtype="auto", trust_remote_code=False, output_loading_info=True
            )
            if missing := sorted(report["missing_keys"]):
                raise UserError(
                    f"{self.model} lacks the weights {listing(missing, 3)}, which would be random. "
                    "Give --model a whole causal language model."
                )
            return network.to(device()).eval()

    def _tokenize(self, prompts: Sequence[str]) -> Any:
        tokens = self._tokenizer(
            list(prompts), truncation=False, return_special_tokens_mask=True, split_special_tokens=True
        )
        if any(all(special) for special in tokens["special_tokens_mask"]):
            raise UserError(f"The tokenizer of {self.model} gives no tokens. Check that its files are there.")
        return tokens

    def count_tokens(self, prompts: Sequence[str]) -> list[int]:
        return [len(ids) for ids in self._tokenize(prompts)["input_ids"]]

    def encode(self, prompts: Sequence[str]) -> Tensor:
        tokens = self._tokenize(prompts).convert_to_tensors("pt").to(device())
        own: Tensor = tokens["special_tokens_mask"].eq(0).unsqueeze(2)
        hidden: Tensor = self._network(input_ids=tokens["input_ids"], use_cache=False).last_hidden_state
        return hidden.float().where(own, 0).sum(dim=1) / own.sum(dim=1)
