"""The pretrained encoders that transformers has: forward passes, tuning and evaluation."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

from benchmarks.harness import Context, Job
from benchmarks.inputs import HIDDEN, RATE, TUNED, WIDTH, pretrained_samples
from benchmarks.twins import compiled, use_device, waiting

# Regularisers that our tuned layers do not apply are switched off here too.
SPEECH = {"attention_dropout": 0.0, "activation_dropout": 0.0}
OPTIONS: dict[str, dict[str, Any]] = {
    "bert": {"attention_probs_dropout_prob": 0.0, "add_pooling_layer": False},
    "wav2vec2": SPEECH,
    "wavlm": SPEECH,
    "vit": {"add_pooling_layer": False},
    "resnet": {},
}


class Encoder(nn.Module):
    """A model with its preprocessing. Like ours, it tunes in bfloat16 on a GPU."""

    def __init__(self, context: Context, name: str, source: str) -> None:
        super().__init__()
        use_device(context)
        self.name, self.gpu = name, context.gpu
        self.model = AutoModel.from_pretrained(source, **OPTIONS[name]).requires_grad_(False)
        self.model.to(torch.get_default_device())
        self.options: dict[str, Any] = {}
        if name == "bert":
            self.processor, self.options = AutoTokenizer.from_pretrained(source), {"padding": True}
        elif name in ("wav2vec2", "wavlm"):
            self.processor = transformers.Wav2Vec2FeatureExtractor.from_pretrained(source)
            self.options = {"sampling_rate": RATE, "padding": True}
        else:
            kind = "ViTImageProcessorPil" if name == "vit" else "ConvNextImageProcessorPil"
            self.processor = getattr(transformers, kind).from_pretrained(source)

    def prepare(self, raw: Sequence[Any], **options: Any) -> dict[str, Tensor]:
        """A batch, padded to its longest sample."""
        batch = self.processor(raw, return_tensors="pt", **self.options, **options)
        return dict(batch.to(torch.get_default_device()))

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Features [rows, time, channels]."""
        output = self.model(**inputs)
        if self.name == "resnet":
            return output.pooler_output.flatten(1)[:, None]
        return output.last_hidden_state[:, : 1 if self.name == "vit" else None]

    def pooled(self, inputs: Mapping[str, Tensor]) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=self.gpu):
            features = self(inputs).float()
        if (mask := inputs.get("attention_mask")) is None:
            return features.mean(1)
        if self.name != "bert":
            mask = self.model._get_feature_vector_attention_mask(features.shape[1], mask)
        return (features * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class Tuner(nn.Module):
    """The last layers and new heads train. The frozen layers record no graph and drop nothing."""

    def __init__(self, context: Context, name: str, source: str) -> None:
        super().__init__()
        self.encoder = Encoder(context, name, source)
        layers = self.encoder.model.encoder
        self.tuned = (layers.layer if name == "bert" else layers.layers)[-TUNED:]
        self.tuned.requires_grad_(True).train()
        size = self.encoder.model.config.hidden_size
        self.head = nn.Sequential(
            *(nn.Linear(size, WIDTH), nn.LayerNorm(WIDTH)),
            *(nn.Linear(WIDTH, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 2)),
        )
        groups = [
            {"params": self.tuned.parameters(), "lr": 1e-4},
            {"params": self.head.parameters()},
        ]
        self.optimizer = torch.optim.Adam(groups, 1e-3, fused=True)
        if context.compiled:
            self.compile()

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self.head(self.encoder.pooled(inputs))

    def logits(self, raw: Sequence[Any]) -> Tensor:
        return self(self.encoder.prepare(raw, return_attention_mask=True))

    def step(self, raw: Sequence[Any], rows: list[int]) -> None:
        self.optimizer.zero_grad()
        F.cross_entropy(self.logits([raw[i] for i in rows]), torch.tensor(rows) % 2).backward()
        self.optimizer.step()


def forward(context: Context, name: str, source: str, count: int) -> Job:
    encoder, raw = Encoder(context, name, source), pretrained_samples(name, count)
    network = compiled(context, encoder)
    return torch.inference_mode()(lambda: list(network(encoder.prepare(raw)).cpu()))


def tuning_steps(context: Context, name: str, source: str, batch: int, steps: int) -> Job:
    tuner, raw = Tuner(context, name, source), pretrained_samples(name, batch)

    def job() -> None:
        for _ in range(steps):
            tuner.step(raw, list(range(batch)))

    return waiting(context, job)


def tuning_run(
    context: Context, name: str, source: str, count: int, held_out: int, batch: int, epochs: int
) -> Job:
    raw = pretrained_samples(name, count + held_out, varying=True)

    def job() -> object:
        tuner = Tuner(context, name, source)
        for _ in range(epochs):
            for rows in torch.randperm(count).split(batch):
                tuner.step(raw, rows.tolist())
        torch.save([tuner.tuned.state_dict(), tuner.head.state_dict()], context.folder / "twin.pt")
        with torch.inference_mode():
            return tuner.eval().logits(raw[count:]).softmax(1).cpu()

    return job


def every_domain(context: Context, sources: Mapping[str, str], count: int, domains: int) -> Job:
    """Encodes each modality's prepared inputs once per domain."""
    encoders = [Encoder(context, name, source) for name, source in sources.items()]
    prepared = [encoder.prepare(pretrained_samples(encoder.name, count)) for encoder in encoders]
    pairs = domains * list(zip(encoders, prepared, strict=True))
    return torch.inference_mode()(lambda: [encoder.pooled(x).cpu() for encoder, x in pairs])
