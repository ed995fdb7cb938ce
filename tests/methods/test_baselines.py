"""What sets each baseline apart: where its gradients go, and which rows it draws."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from mmda_jax import losses
from mmda_jax.core import Batch, Encoder, Input, Stream, UserError
from mmda_jax.methods import a3d2, can, ccl, cdan, cmsda, dada, daln, dann, fdd, ita, pcl, top_k
from mmda_jax.methods.common.adversary import fused_pass
from mmda_jax.methods.common.clustering import cluster
from mmda_jax.methods.common.plans import Pool
from mmda_jax.methods.common.pseudo_labels import pseudo_label_memo, relabel, selection_memo
from mmda_jax.models.classifier import Blueprint, new_model
from mmda_jax.models.layers import Dense, HeadSpec
from mmda_jax.training.state import split
from tests.losses.checks import normal

ROWS, CLASSES = 6, 3
SHIFTED = np.arange(ROWS) % 2
BATCH = Batch(
    {"a": Input(normal(2 * ROWS, 4)), "b": Input(normal(2 * ROWS, 4, seed=1))},
    {
        "source": Stream(
            0, ROWS, np.zeros((ROWS, 2), int), 0 * SHIFTED, np.arange(ROWS) % CLASSES, None
        ),
        "target": Stream(ROWS, 2 * ROWS, np.eye(2, dtype=int)[SHIFTED], SHIFTED, None, None),
    },
)
ENCODERS, HEAD = "classifier/encoders", "classifier/fused"


class Linear(Encoder):
    def __init__(self, width, rngs):
        self.width, self.dense = width, Dense(4, width, rngs)

    def __call__(self, x, rngs=None):
        return self.dense(x.values)


def untrained(widths=(5, 5), shapes=((4,), (4,))):
    rngs = nnx.Rngs(0)
    encoders = {name: Linear(width, rngs) for name, width in zip("ab", widths, strict=True)}
    return new_model(encoders, Blueprint(HeadSpec(8), CLASSES, shapes), rngs)


def gradients(model, loss):
    structure, variables = split(model)
    return jax.jit(jax.grad(lambda v: loss(structure.merge(v))))(variables)


def term_gradients(objective, settings, model, term, progress=0.5):
    return gradients(model, lambda m: objective(settings, m, BATCH, nnx.Rngs(0), progress)[1][term])


def part(arrays, prefix):
    return np.concatenate([x.ravel() for name, x in arrays.items() if name.startswith(prefix)])


def terms(objective, settings, model, progress=0.5):
    structure, variables = split(model)
    return jax.jit(
        lambda v: objective(settings, structure.merge(v), BATCH, nnx.Rngs(0), progress)[1]
    )(variables)


def silence(*heads):
    for head in heads:
        head.output.kernel[...] *= 0
        head.output.bias[...] *= 0


def pcl_objective(*arguments):
    return pcl.objective(lambda settings, inputs, rngs: inputs, *arguments)


# Per method: its objective, settings, model, and the settings that weigh a term.
GRID = {
    "dann": (dann.objective, dann.Dann(), dann.DannModel, "adversarial"),
    "cdan": (
        cdan.objective,
        cdan.Cdan(),
        lambda *rest: cdan.CdanModel(cdan.Cdan(), *rest),
        "adversarial",
    ),
    "ita": (
        ita.objective,
        ita.Ita(),
        lambda *rest: ita.ItaModel(3, *rest),
        "reconstruction domain private_domain entropy",
    ),
    "ccl": (
        ccl.objective,
        ccl.Ccl(),
        lambda *rest: ccl.CclModel(2, *rest),
        "experts adversarial consistency distillation tying",
    ),
    "daln": (daln.objective, daln.Daln(), lambda previous, rngs: previous, "discrepancy"),
    "dada": (dada.objective, dada.Dada(), dada.DadaModel, "domain category discrepancy"),
    "pcl": (pcl_objective, pcl.Pcl(), dann.DannModel, "adversarial contrastive"),
    "fdd": (fdd.objective, fdd.Fdd(), fdd.FddModel, "discrepancy"),
    "a3d2": (a3d2.objective, a3d2.A3d2(), a3d2.A3d2Model, "unimodal adversarial transport"),
}


def built(name):
    objective, settings, model, _ = GRID[name]
    return objective, settings, model(untrained(), nnx.Rngs(1))


@pytest.mark.parametrize("name", GRID)
def test_without_its_weights_a_method_is_source_only(name):
    objective, settings, model = built(name)
    settings = replace(settings, **dict.fromkeys(GRID[name][3].split(), 0.0))
    ours = gradients(model, lambda m: objective(settings, m, BATCH, nnx.Rngs(0), 0.5)[0])
    plain = gradients(untrained(), lambda m: fused_pass(m, BATCH, None)[2]["task"])
    np.testing.assert_allclose(part(ours, "classifier"), part(plain, "classifier"), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "term", "critic", "strength"),
    [
        ("dann", "adversarial", "discriminator", math.tanh(2.5)),
        ("cdan", "adversarial", "discriminator", math.tanh(2.5)),
        ("daln", "discrepancy", HEAD, math.tanh(2.5)),
        ("dada", "domain", "domain_critic", math.tanh(2.5)),
        ("fdd", "discrepancy", "output/kernel", 0.1 * math.tanh(2.5)),
        ("a3d2", "adversarial", "discriminators", 0.25),
    ],
)
def test_encoders_oppose_a_critic_that_learns_at_full_strength_from_the_start(
    name, term, critic, strength, monkeypatch
):
    method = built(name)
    first, halfway = (term_gradients(*method, term, progress) for progress in (0.0, 0.5))
    monkeypatch.setattr(f"mmda_jax.methods.{name}.reverse_gradient", lambda x, strength: x)
    plain = term_gradients(*method, term)
    assert not part(first, ENCODERS).any()
    assert part(plain, ENCODERS).any() and part(plain, critic).any()
    expected = -strength * part(plain, ENCODERS)
    np.testing.assert_allclose(part(halfway, ENCODERS), expected, atol=1e-7)
    np.testing.assert_allclose(part(first, critic), part(plain, critic), atol=1e-7)
    assert part(halfway, HEAD).any() == (name in ("daln", "a3d2"))


def test_cdans_random_map_keeps_inner_products_and_is_not_trained():
    settings = cdan.Cdan(random_width=20_000, entropy_weights=True)
    model = cdan.CdanModel(settings, untrained(), nnx.Rngs(0))
    z, p = 1 + normal(2, 10) / 2, np.float32([[0.2, 0.3, 0.5], [0.6, 0.1, 0.3]])
    joint = model.condition(z, p)
    np.testing.assert_allclose(joint @ joint.T, (z @ z.T) * (p @ p.T), rtol=0.1)
    assert "projections" not in nnx.state(model, nnx.Param)


def test_itas_one_loss_gives_each_part_the_gradient_of_the_authors_own():
    objective, settings, model = built("ita")

    def plain(m):
        z, logits, found = fused_pass(m, BATCH, None)
        x = [BATCH.inputs[name] for name in "ab"]
        r = [encoder(x_m) for encoder, x_m in zip(m.encoders, x, strict=True)]
        codes = [z_m + r_m for z_m, r_m in zip(jnp.split(z, 2, 1), r, strict=True)]
        errors = [jnp.abs(m.decoders[i](codes[i]) - x[i].values).mean() for i in (0, 1)]
        domain = np.concatenate([0 * SHIFTED, 1 + SHIFTED])
        named = [losses.cross_entropy(m.domain_head(y), domain) for y in (z, jnp.hstack(r))]
        entropy = losses.entropy(jax.nn.softmax(logits[ROWS:])).mean()
        return jnp.stack([found["task"], entropy, sum(errors) / 2, *named])

    ours = gradients(model, lambda m: objective(settings, m, BATCH, nnx.Rngs(0), 0.5)[0])
    for prefix, factor, weights in [
        (ENCODERS, 1, [1, 0.01, 0.1, -0.2, 0]),
        ("encoders", 0.1, [0, 0, 1, 0, 0.1]),
        ("decoders", 10, [0, 0, 0.01, 0, 0]),
        (HEAD, 20, [0.05, 0.01, 0, 0, 0]),
        ("domain_head", 1, [0, 0, 0, 1, 0]),
    ]:
        theirs = gradients(model, lambda m, w=weights: plain(m) @ np.float32(w))
        np.testing.assert_allclose(part(ours, prefix), factor * part(theirs, prefix), atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "x", "error"),
    [
        ((None, 2), Input(np.float32([[[1, 3], [3, 5], [0, 0]]]), np.array([2])), 3),
        ((100, 8, 8, 3), Input(np.full((1, 100, 8, 8, 3), 51, np.uint8)), 0.2),
        ((2, 1), Input(np.float32([[[1], [-3]]])), 2),
        ((None,), Input(np.int32([[5, 9]]), np.array([2])), 0),
    ],
    ids=["ragged", "large", "small", "tokens"],
)
def test_ita_rebuilds_a_mean_over_time_where_it_cannot_rebuild_all(shape, x, error):
    model = ita.ItaModel(3, untrained(shapes=(shape, (4,))), nnx.Rngs(0))
    silence(model.decoders[0])
    assert model.reconstruction(0, np.ones((1, 5), np.float32), x) == pytest.approx(error)


def test_ccls_experts_start_as_the_student_and_teach_without_learning():
    objective, settings, model = built("ccl")
    start = terms(objective, settings, model)
    assert start["distillation"] == pytest.approx(0, abs=1e-7)
    assert start["tying"] == 0 < start["consistency"]
    model.experts[0].output.bias[...] += np.float32([1, 0, -2])
    assert terms(objective, settings, model)["tying"] == pytest.approx(3 / 2, abs=1e-3)
    learned = term_gradients(objective, settings, model, "distillation")
    assert part(learned, HEAD).any() and not part(learned, "experts").any()


def test_dadas_silent_critics():
    objective, settings, model = built("dada")
    silence(model.domain_critic, model.class_critic)
    found = terms(objective, settings, model)
    expected = [3 * math.log(3), 2 * math.log(CLASSES), 0]
    assert [found[t] for t in ("domain", "category", "discrepancy")] == pytest.approx(expected)


def test_fdds_layers_settle_at_a_spectral_norm_of_one():
    layer = fdd.SpectralDense(6, 4, nnx.Rngs(0))
    for _ in range(50):
        kernel = layer(jnp.eye(6)) - layer.bias[...]
    assert np.linalg.norm(kernel, 2) == pytest.approx(1, abs=1e-3)


def test_a3d2_transports_only_after_its_start_and_moves_only_the_drifting_modality():
    objective, settings, model = built("a3d2")
    assert terms(objective, settings, model, 0.2)["transport"] == 0
    target = replace(BATCH.streams["target"], conditions=np.tile([0, 1], (ROWS, 1)))
    batch = BATCH._replace(streams=BATCH.streams | {"target": target})
    moved = gradients(model, lambda m: objective(settings, m, batch, None, 0.3)[1]["transport"])
    assert part(moved, f"{ENCODERS}/1").any() and not part(moved, f"{ENCODERS}/0").any()
    objective(settings, model, batch, None, 0.3)
    assert [np.array_equal(p[...], np.eye(5, dtype="f") / 5) for p in model.feature_plans] == [
        False,
        True,
    ]


def test_a3d2_refuses_unequal_widths():
    with pytest.raises(UserError, match=r"encoder\.width"):
        a3d2.A3d2Model(untrained((5, 6)), nnx.Rngs(0))


def test_clustering_follows_rotated_blobs_past_the_source_boundary():
    labels = np.repeat([0, 2, 5], 40)  # Some classes have no source row.
    angles = np.repeat([0, 2.1, 4.2], 40) + np.tile(np.linspace(-0.4, 0.4, 40), 3)
    source, target = (np.stack([np.cos(a), np.sin(a)], 1) for a in (angles, angles + 0.8))
    found, distance = cluster(source, labels, 3 * target)
    np.testing.assert_array_equal(found, labels)
    assert distance.max() == pytest.approx((1 - math.cos(0.4)) / 2, abs=1e-3)


def subjects(count, classes):
    """Two rows of each class per subject."""
    rows = np.arange(count * classes * 2)
    return Pool(rows, rows // (2 * classes), rows % classes)


@pytest.mark.parametrize(("count", "classes"), [(2, 3), (30, 3), (30, 50)])
def test_can_draws_at_most_ten_batches_and_matches_each_subject_to_the_target(count, classes):
    source, labels = subjects(count, classes), np.arange(3 * classes) % classes
    target = Pool(np.arange(len(labels)), 0 * labels, None)
    memo = relabel(pseudo_label_memo(1, len(labels)), 0, labels, target.rows > 0)
    plan = can.plan(can.Can(), source, target, (5, 12), classes, memo, np.random.default_rng(0))
    drawn = min(count, 8)
    assert sum(draw.rows.shape[1] for draw in plan.values()) == 12 * (2 + drawn)
    assert plan["target"].labels.all()  # Class 0 has only two trusted rows.
    assert plan["matched"].mask.all()
    np.testing.assert_array_equal(plan["matched"].labels, np.tile(plan["target"].labels, drawn))
    owners = plan["matched"].domain.reshape(5, drawn, 12)
    assert not np.ptp(owners, axis=2).any()
    assert all(len(set(step)) == drawn for step in owners[:, :, 0])


def test_can_gives_identical_subjects_the_loss_of_one():
    def discrepancy(copies):
        source, target = BATCH.streams["source"], BATCH.streams["target"]
        rows = np.r_[: 2 * ROWS, np.tile(np.arange(ROWS), copies)]
        mask, labels = np.ones(ROWS * copies, bool), np.tile(source.labels, copies)
        streams = {
            "source": source,
            "target": replace(target, known_labels=source.labels),
            "matched": replace(
                source, start=2 * ROWS, stop=len(rows), known_labels=labels, mask=mask
            ),
        }
        batch = Batch(jax.tree.map(lambda x: x[rows], BATCH.inputs), streams)
        loss = nnx.jit(lambda model: can.objective(can.Can(), model, batch, None, 0.0))
        return float(loss(untrained())[1]["discrepancy"])

    assert discrepancy(3) == pytest.approx(discrepancy(1), abs=1e-5) != 0


def test_top_k_trusts_the_surer_view_if_both_are_sure_enough():
    views = np.array([[[0.95, 0.05], [0.12, 0.88]], [[0.95, 0.05], [0.8, 0.2]]])
    labels, confident = top_k.vote(views, 0.9)
    assert (labels.tolist(), confident.tolist()) == ([0, 0], [True, False])


def test_top_k_ranks_a_copy_of_the_target_first_and_draws_only_from_the_nearest():
    source = Pool(np.arange(60), np.arange(60) // 20, np.zeros(60, int))
    target = Pool(np.arange(20, 40), np.zeros(20, int), None)
    z = normal(60, 2) + np.float32([5, 0, 1])[source.domain, None]
    settings, memo = top_k.TopK(k=2), selection_memo(3) | pseudo_label_memo(1, 20)

    def infer(fn, rows):
        return z[rows] if fn is top_k.joined_embeddings else np.full((len(rows), 2, 2), 0.5)

    memo = top_k.refresh(settings, source, target, memo, infer, 0)
    assert memo["source_scores"].argsort().tolist() == [0, 2, 1]
    plan = top_k.plan(source, target, (10, 8), memo, np.random.default_rng(0))
    assert set(plan["source"].domain.flat) == {1, 2}
    assert not plan["target"].mask.any()


@pytest.mark.parametrize("count", [1, 3])
def test_cmsda_mixes_across_subjects_if_there_are_several(count):
    source = subjects(count, 2)
    plan = cmsda.plan(source, source, (10, 8), {}, np.random.default_rng(0))
    assert ((plan["source"].domain != plan["partner"].domain) == (count > 1)).all()
    assert plan["partner"].mask.all()
