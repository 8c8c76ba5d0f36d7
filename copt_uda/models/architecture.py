"""A network's description, as model files store it, and the network that it describes."""

import torch
from pydantic import Field, field_validator

from ..errors import UserError
from ..schema import Schema
from .detail_path import DetailedNetwork
from .encoder import Encoder
from .encoders import encoder_name, encoder_spec
from .heads import DAFormerHead, ScaleAttention, UpsamplingHead
from .hrda import DETAIL_STRIDE, HRDA
from .network import Network


class Architecture(Schema):
    encoder: str
    head_width: int = Field(256, ge=1, le=4096)
    detail_size: int | None = Field(None, ge=32, multiple_of=8)
    """The side of HRDA's detail crop. None is a single-scale network."""
    input_scale: float = Field(1.0, gt=0, le=8)
    detail_path: bool = False

    _plain_name = field_validator("encoder")(encoder_name)

    def build(self, classes: int, *, dropout: float = 0, drop_path: float = 0) -> Network:
        """The network, with random weights."""
        encoder = self.build_encoder(drop_path)
        head = (encoder.widths, self.head_width, classes, dropout)
        network: Network
        if self.detail_path and self.detail_size:
            raise UserError("HRDA has detail crops of its own. Set model.detail_path=false or model.hrda=false.")
        if self.detail_path:
            network = DetailedNetwork(encoder, *head[1:])
        elif self.detail_size is None:
            network = Network(encoder, (DAFormerHead if len(encoder.widths) > 1 else UpsamplingHead)(*head))
        elif encoder.strides[0] == DETAIL_STRIDE:
            network = HRDA(encoder, DAFormerHead(*head), ScaleAttention(*head), self.detail_size)
        else:
            raise UserError(
                f"HRDA needs a feature pyramid that starts at stride {DETAIL_STRIDE}, and {self.encoder} has none. "
                "Set model.hrda=false, or choose an encoder such as mit-b5 or resnet50.a1_in1k."
            )
        network.to(memory_format=torch.channels_last)
        return network

    def build_encoder(self, drop_path: float = 0) -> Encoder:
        return encoder_spec(self.encoder).build(drop_path, self.input_scale)
