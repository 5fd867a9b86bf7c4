"""Settings as earlier formats of a run folder stored them.

Formats 1 and 2 gave every run every setting, whether or not it had the part. Format 3 has only those of its parts.
"""

from marl_vad.config.settings import Table, UsageError, merge

FORMAT_VERSION = 3
VIDEO = "discover"

_ONLY_IN_STORED_RUNS = (
    {"algorithm", "arm", "seed", "agent", "state_reader", "sort_observations", "rivals", "decoder"},
    {"algorithm", "arm", "seed", "scored_episodes", "context_width", "max_grad_norm", "video", "decoder"},
)
"""A file that spells all of either out is a config.toml of format 1, in a game or on video."""
_ADDED_IN_FORMAT_2: Table = {
    "partners": "learn",
    "decoys": 0,
    "render": {"size": 64, "background": "black", "drift": 0.0},
    "ppo": {"loss_weight": 1.0},
    "policy": {"past_actions": False},
    "encoder": {"flatten": False},
    "agent": {"scripted": False},
    "decoder": {"cells_weight": 30.0, "presence_cost": 2.0, "still_scenery": False},
}
"""With the values that runs without them acted on."""
_NOT_FOR_Q = "learning_rate epochs minibatches gae_lambda clip clip_value value_weight entropy_weight"
_FORWARD, _INVERSE = "width forward_gain transformer_layers transformer_heads", "width difference"
_SIZES = {"savi": _FORWARD, "spr": _FORWARD, "inverse": _INVERSE, "bco": _INVERSE}
_SIZES |= dict.fromkeys(("curl", "reward", "vad-mirror"), "width")
"""What each loss but L_VAD reads of [vad]."""
_AS_RIVALS_WERE: dict[str, Table] = {
    "curl": {"episodes": 2, "neighbours": True, "shift": 4},
    "drq": {"shift": 4},
    "spr": {"dropout": 0.0, "own_projection": True},
}
_DECODING = {"vad", "vad-self", "recon", "savi", "vad-mirror", "bco"}


def is_stored_run(written: Table) -> bool:
    return "format_version" in written or any(written.keys() >= keys for keys in _ONLY_IN_STORED_RUNS)


def upgrade_settings(stored: Table) -> Table:
    """A run's config.toml as today's settings. One without a `format_version` is of format 1."""
    settings = dict(stored)
    version = settings.pop("format_version", 1)
    if version not in range(1, FORMAT_VERSION + 1):
        raise UsageError(f"its format_version is {version!r}; upgrade marl-vad to open it")
    if version == FORMAT_VERSION:
        return settings
    try:
        return _video(settings, version) if settings.get("algorithm") == VIDEO else _game(settings, version)
    except (KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"a run's config.toml of format {version} lacks a setting, or is damaged ({error})") from None


def had_two_sides(stored: Table) -> bool:
    """By its game, for a run whose run.json may be from before it said so."""
    sided = ("tag", "adversary", "push", "world_comm", "crypto", "facmac")
    return stored.get("env", "").removeprefix("simple_").startswith(sided)


def mixes_slots(encoder: Table) -> bool:
    """Whether this table [encoder] of a run on video is of format 1 or 2."""
    return {"cnn", "attention", "update"} <= encoder.keys()


def encoder_kind(encoder: Table) -> str:
    """The encoder that has the parameters of a table [encoder] of format 1 or 2."""
    if (kind := encoder.get("kind", "slots")) != "slots":
        return "nature" if kind == "cnn" else kind
    cnn, attention = encoder.get("cnn"), encoder.get("attention", "light")
    if (cnn, attention) == ("cells", "light"):
        return "tracker"
    return "thesis" if (cnn, attention, encoder.get("update")) == ("savi", "plain", "gru") else attention


def _video(old: Table, version: int) -> Table:
    if version == 1:  # it held nothing out, and its encoder tracked
        old = merge(old, {"held_out": 0.0, "video": {"tracker": "slots", "moving_camera": True}})
    return (
        {"horizon": 0}
        | old
        | {
            "fixed_margin": old.get("world") == "jump",
            "encoder": _without(old["encoder"], "options feature_width"),
            "vad": _without(old["vad"], "self_weight") | {"present_share": 0.0},
        }
    )


def _game(old: Table, version: int) -> Table:
    old = merge(_ADDED_IN_FORMAT_2, old)
    if version == 1 and old["algorithm"] in ("mappo", "vdn"):
        old = merge(old, _as_the_scripts_trained(old["algorithm"] == "vdn"))
    agent, algorithm = old["agent"], old["algorithm"]
    loss = "imitation" if agent.get("imitates") else agent["loss"]
    sees, ppo, policy = (
        agent["observes"] == "pixels",
        old["ppo"],
        old["policy"] | {"memory": "none", "readout": "offsets"},
    )
    if not sees:
        ppo, policy = _without(ppo, "encoder_rate encoder_share"), _without(policy, "own_actions")
    if agent["observes"] == "nothing":
        policy = _without(policy, "readout readout_views readout_heads readout_features")
    if loss in ("none", "imitation"):  # copying from state didn't heed these
        ppo = _without(ppo, "loss_weight loss_fade") | (
            {} if loss == "none" else {"loss_weight": 1.0, "loss_fade": 0.0}
        )
    new = _without(old, "env partners sort_observations cover_radius decoys num_agents continuous task_options render")
    new = _without(new, "encoder init_from state_reader vad rivals imitation mirror decoder vdn")
    new |= {
        "agent": _without(agent, "imitates" + " loss_options" * (not agent.get("loss_options"))) | {"loss": loss},
        "ppo": _without(ppo, _NOT_FOR_Q) if algorithm == "vdn" else ppo,
        "policy": _without(policy, "shared_trunk") if algorithm == "mappo" else policy,
    }
    new |= _only(old, "vdn" * (algorithm == "vdn") + " state_reader" * (agent["observes"] == "state"))
    if sees:
        new |= _only(old, "init_from") | {"encoder": _encoder(old["encoder"])}
    return merge(new, _task(old), *(_loss(name, old) for name in loss.split("+")))


def _as_the_scripts_trained(is_vdn: bool) -> Table:
    """In format 1, MAPPO and VDN recorded settings that they ignored. These are the values that they acted on."""
    ppo = {"encoder_share": 1.0, "clip_value": False} | ({"anneal": True, "loss_fade": 0.0} if is_vdn else {})
    policy = {"activation": "relu", "shared_trunk": is_vdn}
    return {"state_reader": "vector", "precision": "float32", "ppo": ppo, "policy": policy}


def _task(old: Table) -> Table:
    """A game of JaxMARL's was played without its masks, and its shaped reward never faded."""
    task, env, render = old.get("task"), old["env"], old["render"] | {"camera": "fixed"}
    rules = {"action_masks": False, "fade_shaping": False, "render": _without(render, "view min_radius own_colour")}
    if task and ":" in task:
        return rules | {"task_options": old.get("task_options", {})}
    if env == "overcooked":
        return rules | {"task": "cramped_room" if old["partners"] == "learn" else "overcooked"}
    game = _only(old, "num_agents continuous") | {"task": env, "render": render | {"swap_colours": False}}
    if env != "simple_spread":
        return game
    spread = _only(old, "sort_observations cover_radius decoys") | {"teammates": old["partners"]}
    return game | spread | {"task": env if task in (None, "overcooked") else task}


def _encoder(old: Table) -> Table:
    """An unusual mix of the slot encoder's options goes on as `light` or `plain`, which have them all."""
    kind, slots = encoder_kind(old), "num_slots slot_width cnn_width"
    fields = {"nature": "cnn_width feature_width", "keypoints": "cnn_width slot_width"}
    if (old["first_iterations"], old["iterations"], old.get("reach")) == (3, 1, None):
        fields |= {"thesis": f"{slots} flatten"} | (
            {"tracker": f"{slots} num_patches"} if old.get("grain", 4) == 4 else {}
        )
    if ":" in kind:
        return {"kind": kind} | ({"options": old["options"]} if old.get("options") else {})
    if kind in fields:
        return {"kind": kind} | _only(old, fields[kind])
    return {"grouping": "fixed", "grain": 4} | _without(old, "options feature_width") | {"kind": old["attention"]}


def _loss(name: str, old: Table) -> Table:
    vad = _only(old["vad"], _SIZES.get(name, ""))
    if name in ("vad", "vad-self"):
        vad = _without(old["vad"], "forward_context" + " self_weight" * (name == "vad")) | {"present_share": 0.0}
        vad |= {"num_actions": 6} if (name, old["env"]) == ("vad-self", "overcooked") else {}
    own = {key.partition("_")[2]: value for key, value in old["rivals"].items() if key.startswith(f"{name}_")}
    tables = {name: own | _AS_RIVALS_WERE.get(name, {})} | {"vad": vad}
    if name in ("vad-mirror", "bco"):
        tables["mirror"] = _without(old["mirror"], "motion_weight" * (name == "bco"))
    tables |= _only(old, "decoder" * (name in _DECODING) + " imitation" * (name == "imitation"))
    return {table: settings for table, settings in tables.items() if settings}


def _only(table: Table, names: str) -> Table:
    return {name: table[name] for name in names.split() if name in table}


def _without(table: Table, names: str) -> Table:
    return {name: value for name, value in table.items() if name not in names.split()}
