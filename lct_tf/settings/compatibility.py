"""Tabulates which options go together, for refusals, warnings and docs/reference.md."""

from collections.abc import Collection, Iterator, Mapping

from lct_tf import user_code
from lct_tf.errors import InputError
from lct_tf.settings import Settings
from lct_tf.settings.algorithms import ALGORITHMS, TRAITS, known_traits, with_trait
from lct_tf.settings.learning import LOCAL_OPTIMIZER, MOST_SITES

_NAMES = {trait: f"{name} ({', '.join(with_trait(trait))})" for trait, name in TRAITS.items()} | {
    "sites": "real sites",
    "phones": "--phones",
    "trained": "a pre-trained --model or --start",
    "backbone_teacher": "a checkpoint as --teacher",
    "dealt": "a --partition other than natural",
    "selective": "--keep=best or better",
    "muon_optimizer": "--optimizer=muon",
    "central": "lct train",
    "batch_norm": "a model with BatchNorm, such as lct-fast",
    "statistics": "BatchNorm (give --normalization=group)",
    "dense_head": "a model whose last layer is a dense one named head",
    "litert": "--client_runtime=litert",
    "taylor": "--importance=taylor",
    "balanced": "--class_weights=balanced",
    "cohort_range": "a range as --clients_per_round",
    "two_clients": "at least two --clients_per_round",
    "cut": "enough --clients_per_round for it to cut something",
    "small_images": "an --image_size of at most 64",
    "only_solves": "a frozen model that is solved in one round (--recipe=photos --head_only)",
    "enough_clients": "at least as many --clients",
    "few_sites": f"2 to {MOST_SITES} clients that the data names, and at least 3 with --secure_sum",
}
_BOUNDS = "noise_multiplier aggregator zeroing_norm update_clip_norm"

# No feature on the left goes with any on the right.
CONFLICTS = (
    ("noise_multiplier", "statistics", "noise ruins its statistics, and bare ones are not private"),
    ("noise_multiplier", "stateful", "the state would show in which rounds a client took part"),
    ("noise_multiplier", "cohort_range", "Poisson sampling has one expected size"),
    ("noise_multiplier epsilon", "balanced", "that needs the true class counts"),
    ("noise_multiplier", "aggregator", "the noise is calibrated for a sum"),
    ("noise_multiplier", "secure_sum", "a sampled cohort may be too small to hide anyone in"),
    ("noise_multiplier", "top_up backbone_teacher", "its own rounds are not accounted for"),
    ("teacher top_up qat_rounds shared_fraction", "only_solves", "no round trains"),
    ("epsilon", "taylor", "those gradients have no noise"),
    ("secure_sum", "aggregator compression_bits", "the server would need each update by itself"),
    (f"{_BOUNDS} secure_sum", "sequential", "the server gets one client's whole model at a time"),
    ("compression_bits", "sequential", "rounding whole weights would undo the small steps"),
    (_BOUNDS, "summed solve_head solve_first taylor", "those sums would get past the bound"),
    (f"{_BOUNDS} secure_sum sites phones", "shared_fraction", "that hands clients' images around"),
    (
        "noise_multiplier zeroing_norm update_clip_norm secure_sum",
        "pruning",
        "its scores would dominate an update's norm",
    ),
    ("held_out_sites", "start teacher top_up shared_fraction", "those know every site's images"),
    ("held_out_sites", "noise_multiplier epsilon", "the further runs are not accounted for"),
    ("held_out_sites", "stateful", "a client keeps the state of one run only"),
    ("phones", "held_out_sites group_column groups", "phones come and go, and have no sheet"),
    ("partition_file", "resplit dealt", "the file decides who holds which image"),
    ("personal", "solve_head only_solves", "a client's own layers are trained, and never solved"),
    ("personal", "selective", "a client keeps only its latest personal model"),
    (
        "noise_multiplier zeroing_norm update_clip_norm",
        "step_counts",
        "the step count would dominate an update's norm",
    ),
    ("contrastive", "qat_rounds", "quantized calls give no features"),
    ("head_only", "pruning", "the encoders that it prunes are frozen"),
    ("phones", "secure_sum compression_bits", "a phone sends its update as it is"),
    ("phones", "top_up personalize taylor", "a phone only trains and scores the shared model"),
    ("phones litert", "dropout", "LiteRT has no seeded random numbers"),
    ("phones litert", "qat_rounds frozen_rounds", "a trainable file holds one kind of step"),
)
# Each feature on the left needs the one on the right.
REQUIREMENTS = (
    ("noise_multiplier", "update_clip_norm", "the noise is measured in it"),
    ("secure_sum", "two_clients", "the sum of one update hides nothing"),
    ("aggregator", "cut", "otherwise it is a mean"),
    ("epsilon", "only_solves", "rounds of training are not accounted for"),
    ("solve_head solve_first", "dense_head", "that is the layer that is solved"),
    ("head_only prune_share solve_first", "trained", "random weights are not worth keeping"),
    ("muon_optimizer", "central", "in a federation, Muon is --algorithm=muon"),
    ("local_norms", "batch_norm", "those are the layers that a client keeps"),
    ("taught", "teacher", "the teacher's answers are part of its loss"),
    ("teacher", "taught", "no other algorithm uses one"),
    ("unlabelled", "teacher_views", "they are used as views that the teacher has answered"),
    ("top_up_below", "top_up", "that is the number of images to generate"),
    ("top_up", "small_images", "the VAE is a dense one"),
    ("phones litert", "averaging", "a trainable file holds one kind of step"),
    ("faulty_clients", "enough_clients", "they are drawn from those"),
    ("held_out_sites", "few_sites", "each takes a whole run of the others"),
    ("groups", "group_column", "they are its values"),
)
# An option on the left has an effect only if one in the middle is on, or has such a value.
EFFECTS = (
    *(
        (flag, "algorithm", " ".join(n for n, each in ALGORITHMS.items() if flag in each.flags))
        for flag in dict.fromkeys(flag for each in ALGORITHMS.values() for flag in each.flags)
    ),
    ("momentum", "optimizer", "sgd muon"),
    ("decay_every", "schedule", "step"),
    ("trim", "aggregator", "trimmed"),
    ("beta", "partition", "dirichlet quantity"),
    ("classes_per_client", "partition", "classes"),
    ("teacher_views", "teacher", ""),
    ("delta", "noise_multiplier epsilon", ""),
    ("qat_bits", "qat_rounds", ""),
    ("vae_rounds", "top_up", ""),
    ("importance", "prune_share", ""),
)


def check_compatibility(
    settings: Settings, image_shape: tuple[int, int, int], facts: Mapping[str, bool]
) -> None:
    """Refuses conflicts and unmet requirements. Some `facts` are known only after compiling."""
    holds = _features(settings, image_shape) | known_traits(settings.method.algorithm) | dict(facts)
    for rows, verb, refused in (CONFLICTS, "cannot go with", True), (REQUIREMENTS, "needs", False):
        for ones, others, reason in rows:
            for one in filter(holds.get, ones.split()):
                for other in (name for name in others.split() if holds.get(name) is refused):
                    text = f"{title(one)} {verb} {title(other)}: {reason}."
                    raise InputError(text[0].upper() + text[1:])


def without_effect(settings: Settings, given: Collection[str]) -> Iterator[str]:
    return (f"--{name} has no effect {why}." for name, why in idle(settings) if name in given)


def idle(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yields each option that has no effect under these settings, and why."""
    values = settings.values()
    for names, switch, choices in EFFECTS:
        states = [values[name] for name in switch.split()]
        is_on = any(state in choices.split() if choices else state for state in states)
        if not (is_on or user_code.is_named(str(states[0]))):  # Own code may read any option.
            yield from ((name, f"without {condition(switch, choices)}") for name in names.split())
    if settings.method.algorithm == "muon":
        why = "on the rounds of muon, which has --server_learning_rate"
        yield from ((name, why) for name in LOCAL_OPTIMIZER)
    if settings.method.algorithm == "fedsgd":
        yield "momentum", "on the rounds of fedsgd, which has --server_momentum"
    if settings.model.model == "lct-fast-2":
        of_norms = ["normalization"] + ["frozen_rounds"] * (not settings.model.dropout)
        yield from ((name, "on lct-fast-2, which has no BatchNorm") for name in of_norms)
    if settings.method.only_solves and not settings.scoring.personalize:
        yield from ((name, "in a run that only solves the last layer") for name in LOCAL_OPTIMIZER)
    if settings.method.rounds == 1 and not settings.method.solve_first:
        why = f"in a run of one {settings.round_name}, as it takes the last for itself"
        yield "solve_head", why


def title(feature: str) -> str:
    return _NAMES.get(feature, f"--{feature}")


def condition(switch: str, choices: str) -> str:
    flags = " or ".join(f"--{name}" for name in switch.split())
    return f"--{switch}={' or '.join(choices.split())}" if choices else flags


def _features(settings: Settings, image_shape: tuple[int, int, int]) -> dict[str, bool]:
    """Returns which features hold. An option counts when it is neither zero nor empty."""
    method, (fewest, most) = settings.method, settings.method.cohort_sizes
    return {name: bool(value) for name, value in settings.values().items()} | {
        "aggregator": settings.aggregation.is_robust,
        "muon_optimizer": settings.training.optimizer == "muon",
        "central": settings.is_central,
        "dealt": settings.partition.partition not in (None, "natural"),
        "selective": settings.scoring.is_selective,
        "litert": method.client_runtime == "litert",
        "taylor": settings.start.importance == "taylor" and bool(settings.start.prune_share),
        "balanced": settings.training.class_weights == "balanced",
        "averaging": False,  # A built-in algorithm's declared traits override this.
        "only_solves": method.only_solves,
        "cohort_range": fewest < most,
        "two_clients": fewest > 1,
        "few_sites": settings.partition.partition == "natural"
        and 2 + settings.aggregation.secure_sum <= (settings.partition.clients or 0) <= MOST_SITES,
        "cut": bool(settings.aggregation.cut_of(fewest)),
        "small_images": image_shape[0] * image_shape[1] <= 64 * 64,
        "enough_clients": settings.partition.faulty_clients <= (settings.partition.clients or 0),
    }
