"""A sentence-transformers model as a text encoder."""

import math
from collections.abc import Sequence

from sentence_transformers import SentenceTransformer
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from copt_uda.text.dense.hub import loading

from .encoder import device


class SentenceEncoder:
    def __init__(self, model: str) -> None:
        self.model = model
        with loading(model):
            self._network = SentenceTransformer(model, device=device())
        self.max_tokens: float = self._network.max_seq_length or math.inf

    def count_tokens(self, prompts: Sequence[str]) -> list[int]:
        prefix = self._network.prompts.get(self._network.default_prompt_name or "") or ""
        texts = [prefix + prompt for prompt in prompts]
        tokenizer = self._network.tokenizer
        if not isinstance(tokenizer, PreTrainedTokenizerBase):  # static word vectors, which take any length
            return [len(text.split()) for text in texts]
        return [len(ids) for ids in tokenizer(texts, truncation=False, verbose=False)["input_ids"]]

    def encode(self, prompts: Sequence[str]) -> Tensor:
        vectors: Tensor = self._network.encode(
            list(prompts), batch_size=len(prompts), convert_to_tensor=True, show_progress_bar=False
        )
        return vectors.float()
