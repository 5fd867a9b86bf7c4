"""Which settings a run has no use for. One that no run of a study could ever use is refused, not ignored."""

from marl_vad.config.run import COPYING, RunConfig
from marl_vad.config.scenarios import OVERCOOKED
from marl_vad.config.sources import is_source

_MPE_ONLY = ("sort_observations", "cover_radius", "decoys", "render.view", "render.min_radius", "render.own_colour")
_SLOT_ENCODER_ONLY = tuple(
    f"encoder.{name}"
    for name in (
        *("cnn", "attention", "update", "flatten", "first_iterations", "iterations"),
        *("num_patches", "grain", "grouping", "reach"),
    )
)
_NEEDS_CONTEXT = ("vad.forward_context",)
_NOT_FOR_ALGORITHM = {
    "ippo": (*_NEEDS_CONTEXT, "vdn"),
    "mappo": (*_NEEDS_CONTEXT, "vdn", "policy.shared_trunk"),
    "vdn": _NEEDS_CONTEXT
    + tuple(
        f"ppo.{name}"
        for name in (
            *("learning_rate", "epochs", "minibatches", "gae_lambda"),
            *("clip", "clip_value", "value_weight", "entropy_weight"),
        )
    ),
}
_PIXELS_ONLY = ("encoder", "ppo.encoder_rate", "ppo.encoder_share", "policy.own_actions", "init_from")
_LOSS_ONLY = ("decoder", "vad", "rivals", "ppo.loss_weight", "ppo.loss_fade", "agent.loss_options")
_OBJECTIVE = tuple(
    f"vad.{name}"
    for name in (
        *("recon_weight", "elbo_weight", "elbo_share", "kl_weight", "free_nats", "self_weight", "entropy_weight"),
        *("latent", "num_actions", "scale", "robust", "conditional_prior"),
        *("start_temperature", "end_temperature", "anneal_fraction"),
    )
)
"""The rivals read L_VAD's other settings, for the size of their models."""


def excluded_by(config: RunConfig, setting: str) -> str | None:
    """The task, algorithm or encoder of this run that has no such setting, if there is one."""
    own_encoder, kind = is_source(config.encoder.kind), config.encoder.kind
    of_task: tuple[str, ...] = ("env", "partners", *_MPE_ONLY) if config.has_own_task else ("task_options",)
    of_encoder: tuple[str, ...] = () if own_encoder else ("encoder.options",)
    if config.env == OVERCOOKED:
        of_task += (*_MPE_ONLY, "state_reader")
    if kind != "cnn":
        of_encoder += ("encoder.feature_width",)
    if not config.encoder.is_slot_encoder:
        of_encoder += (*_SLOT_ENCODER_ONLY, "encoder.num_slots", "init_from")
    if own_encoder or kind == "cnn":
        of_encoder += ("encoder.slot_width", *["encoder.cnn_width"] * own_encoder)
    parts = {
        config.task or config.env: of_task,
        config.algorithm: _NOT_FOR_ALGORITHM.get(config.algorithm, ("vdn",) * is_source(config.algorithm)),
        f"the {kind or 'slot'} encoder": of_encoder,
    }
    return next((part for part, settings in parts.items() if _among(setting, settings)), None)


def uses(config: RunConfig, setting: str) -> bool:
    """Whether the run has the part that this dotted setting belongs to."""
    losses, lacking = config.agent.losses, list(() if config.sees_pixels else _PIXELS_ONLY)
    if not losses:
        lacking += _LOSS_ONLY
    if not any(map(is_source, losses)):
        lacking.append("agent.loss_options")
    if not config.agent.imitates:
        lacking.append("imitation")
    if not set(COPYING) & set(losses):
        lacking.append("mirror")
    if "vad-mirror" not in losses:
        lacking.append("mirror.motion_weight")
    if not {"vad", "vad-self"} & set(losses):
        lacking += _OBJECTIVE
    if setting.startswith("rivals.") and setting.removeprefix("rivals.").partition("_")[0] not in losses:
        return False
    return not (_among(setting, tuple(lacking)) or excluded_by(config, setting))


def _among(setting: str, settings: tuple[str, ...]) -> bool:
    return any(setting == other or setting.startswith(f"{other}.") for other in settings)
