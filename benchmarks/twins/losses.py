"""Every loss, under the name that it has in `mmda_jax.losses`, with the same shortcuts."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.harness import Context, Job
from benchmarks.inputs import CLASSES, loss_arguments
from benchmarks.twins import compiled, use_device, waiting

LOG_2PI, TINY = math.log(2 * math.pi), 1e-20


def value_and_gradient(context: Context, name: str, batch: int) -> Job:
    use_device(context)
    arrays, differentiated = loss_arguments(name, batch)
    arguments = [torch.as_tensor(array) for array in arrays]
    leaves = [arguments[place].requires_grad_() for place in differentiated]
    loss = compiled(context, globals()[name])

    def job() -> object:
        value = loss(*arguments)
        return value, torch.autograd.grad(value, leaves)

    return waiting(context, job)


cross_entropy = F.cross_entropy


def entropy(p: Tensor) -> Tensor:
    return torch.special.entr(p).sum(-1).mean()


def barber_agakov_bound(logits: Tensor, labels: Tensor) -> Tensor:
    return entropy(labels.bincount() / len(labels)) - F.cross_entropy(logits, labels)


def task_information_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return len(logits) * F.cross_entropy(logits.flatten(0, 1), labels.repeat(len(logits)))


def domain_information_loss(logits: Tensor, conditions: Tensor) -> Tensor:
    return len(logits) * F.cross_entropy(logits.flatten(0, 1), conditions.T.flatten())


def decorrelation_loss(features: Tensor) -> Tensor:
    rows, dim = features.shape
    unit = F.normalize(features - features.mean(0), dim=0)
    gram = unit @ unit.T if rows < dim else unit.T @ unit
    return (gram.square().sum() - dim) / dim**2


def pseudo_label_loss(unimodal: Tensor, fused: Tensor, shifted: Tensor) -> Tensor:
    log_p, own = unimodal.log_softmax(-1), F.one_hot(shifted, len(unimodal)).T[..., None]
    pseudo = ((1 - own) * log_p.detach().exp()).sum(0) / (len(unimodal) - 1)
    weights = torch.xlogy(pseudo, pseudo).sum(1).softmax(0)
    return -(weights[:, None] * pseudo * ((own * log_p).sum(0) + fused.log_softmax(-1))).sum()


def identity_confusion_loss(logits: Tensor) -> Tensor:
    return -logits.log_softmax(-1).mean() - math.log(logits.shape[1])


def _kernel(z: Tensor, counting: Tensor) -> Tensor:
    """Five Gaussian kernels from one exponential, with a bandwidth from the rows `counting`."""
    norms = z.square().sum(1)
    distances = torch.addmm(norms[:, None] + norms, z, z.T, alpha=-2).clamp_min(0)
    kernels = [torch.exp(distances * (-1 / (8 * counting.detach().var(0).sum())))]
    for _ in range(4):
        kernels.append(kernels[-1].square())
    return sum(kernels[1:], kernels[0])


def mmd(source: Tensor, target: Tensor) -> Tensor:
    z, n, m = torch.cat([source, target]), len(source), len(target)
    signs = torch.cat([torch.full((n,), 1 / n), torch.full((m,), -1 / m)])
    return signs @ _kernel(z, z) @ signs


def class_aware_discrepancy(
    source: Tensor, source_labels: Tensor, target: Tensor, target_labels: Tensor
) -> Tensor:
    a, b = (F.one_hot(labels, CLASSES).float() for labels in (source_labels, target_labels))
    shared = a.any(0) & b.any(0)
    groups, z = torch.block_diag(a[:, shared], b[:, shared]), torch.cat([source, target])
    weights, n = groups / groups.sum(0), groups.shape[1] // 2
    means = weights.T @ _kernel(z, z[groups.any(1)]) @ weights
    pairs = means.diag()[:n, None] + means.diag()[n:] - 2 * means[:n, n:]
    return pairs.trace() / n - (pairs.sum() - pairs.trace()) / (n * (n - 1))


def class_agnostic_loss(*z: Tensor) -> Tensor:
    return mmd(z[0], z[2]) + mmd(z[1], z[3])


def knife_entropy(x: Tensor, logits: Tensor, means: Tensor, log_inverse_scales: Tensor) -> Tensor:
    whitened = log_inverse_scales.exp() * (x[:, None] - means)
    joint = logits.log_softmax(-1) + log_inverse_scales.sum(-1) - whitened.square().sum(-1) / 2
    return x.shape[1] / 2 * LOG_2PI - joint.logsumexp(-1).mean()


def knife_mutual_information(x: Tensor, *mixtures: Tensor) -> Tensor:
    return knife_entropy(x, *mixtures[:3]) - knife_entropy(x, *mixtures[3:])


def likelihood_bound(log_likelihood: Tensor) -> Tensor:
    return 1 + log_likelihood.mean()


def infonce_bound(scores: Tensor) -> Tensor:
    return math.log(len(scores)) - F.cross_entropy(scores, torch.arange(len(scores)))


def _off_diagonal(scores: Tensor) -> Tensor:
    return scores.masked_fill(torch.eye(len(scores), dtype=torch.bool), -1e30)


def _log_negatives(scores: Tensor) -> Tensor:
    return _off_diagonal(scores).logsumexp((0, 1)) - math.log(len(scores) * (len(scores) - 1))


def nwj_bound(scores: Tensor) -> Tensor:
    return scores.diag().mean() - torch.exp(_log_negatives(scores) - 1)


def donsker_varadhan_bound(scores: Tensor) -> Tensor:
    return scores.diag().mean() - _log_negatives(scores)


def gaussian_log_likelihood(y: Tensor, mean: Tensor, log_variance: Tensor) -> Tensor:
    terms = (y - mean).square() * torch.exp(-log_variance) + log_variance
    return -(terms.sum() / len(y) + y.shape[1] * LOG_2PI) / 2


def gaussian_club_bound(y: Tensor, mean: Tensor, log_variance: Tensor) -> Tensor:
    centre = y.mean(0)
    gaps = (y - centre).square().mean(0) + (centre - mean).square() - (y - mean).square()
    return (gaps * torch.exp(-log_variance)).sum() / (2 * (len(y) - 1))


def softmax_club_bound(logits: Tensor, labels: Tensor) -> Tensor:
    one_hot = F.one_hot(labels, CLASSES).float()
    return ((one_hot - one_hot.mean(0)) * logits.log_softmax(-1)).sum() / (len(labels) - 1)


def domain_adversarial_loss(source: Tensor, target: Tensor) -> Tensor:
    return (F.softplus(-source).mean() + F.softplus(target).mean()) / 2


def pooled_adversarial_loss(source: Tensor, target: Tensor, p: Tensor) -> Tensor:
    weights = 1 + torch.xlogy(p, p).sum(1).exp()
    return weights @ F.softplus(torch.cat([-source, target])) / weights.sum()


def nuclear_discrepancy(source: Tensor, target: Tensor) -> Tensor:
    norms = torch.linalg.matrix_norm(torch.stack([source, target]).softmax(-1), "nuc")
    return (norms[0] - norms[1]) / len(source)


def f_discrepancy(source: Tensor, target: Tensor) -> Tensor:
    return source.mean() - target.logsumexp(0) + math.log(len(target))


def probabilistic_contrastive_loss(weak: Tensor, strong: Tensor) -> Tensor:
    q = torch.cat([weak, strong]).softmax(-1)
    return F.cross_entropy(_off_diagonal(7 * q @ q.T), torch.arange(len(q)).roll(len(weak)))


def _log_picks(features: Tensor) -> Tensor:
    unit = F.normalize(features)
    return _off_diagonal(unit / 0.1 @ unit.T).log_softmax(1)


def _picking_losses(log_picks: Tensor, wanted: Tensor, labels: Tensor) -> Tensor:
    positives = (wanted[:, None] == labels).fill_diagonal_(False)
    return -(log_picks * positives).sum(1) / positives.sum(1).clamp_min(1)


def supervised_contrastive_loss(features: Tensor, labels: Tensor) -> Tensor:
    return _picking_losses(_log_picks(features), labels, labels).mean()


def mixup_contrastive_loss(x: Tensor, first: Tensor, second: Tensor, share: Tensor) -> Tensor:
    log_picks, dominant = _log_picks(x), torch.where(share >= 0.5, first, second)
    as_first, as_second = (_picking_losses(log_picks, own, dominant) for own in (first, second))
    return as_second.lerp(as_first, share).mean()


def mixup_cross_entropy(logits: Tensor, first: Tensor, second: Tensor, share: Tensor) -> Tensor:
    log_p = logits.log_softmax(-1)
    as_first, as_second = (F.nll_loss(log_p, own, reduction="none") for own in (first, second))
    return as_second.lerp(as_first, share).mean()


def teacher_divergence(teacher: Tensor, logits: Tensor) -> Tensor:
    log_p, log_q = logits.log_softmax(-1), teacher.log_softmax(-1)
    return F.kl_div(log_p, log_q, reduction="batchmean", log_target=True)


def _sinkhorn(kernel: Tensor) -> Tensor:
    columns = torch.ones(len(kernel))
    for _ in range(20):
        rows = (kernel @ columns).reciprocal()
        columns = (rows @ kernel).reciprocal()
    return rows[:, None] * kernel * columns


def transport_loss(anchor: Tensor, drifting: Tensor, plan: Tensor) -> Tensor:
    costs = 1 - anchor.T @ drifting / len(anchor)
    reduced = costs.detach() - costs.detach().amin(1, keepdim=True)
    reduced = reduced - reduced.amin(0)
    best = _sinkhorn(torch.exp(-reduced / reduced.std(correction=0)) + TINY)
    for _ in range(8):
        best = _sinkhorn(best.square() + TINY)
    best = best / best.sum(1, keepdim=True).clamp_min(1)
    rows, columns = F.relu(1 - best.sum(1)), F.relu(1 - best.sum(0))
    best = (best + torch.outer(rows, columns) / (rows.sum() + TINY)) / len(best)
    return (costs * plan.lerp(best, 0.05)).sum()
