"""What speed.py measured, as Markdown."""

from typing import Any

from marl_vad.reporting.wording import table


def dense_speed_tables(numbers: dict[str, Any]) -> str:
    """As ratios to the reference, and where the time goes."""
    reference, rates, sb3 = numbers["reference"], numbers["rates"], numbers.get("sb3")
    parts, ours = {"partners": numbers["parts"], "textured": numbers["textured_parts"]}, rates["vad"]["microseconds"]
    theirs, setting = 1e6 * reference["train_seconds"] / reference["env_steps"], _setting(numbers)

    def drawn(part: str) -> str:
        return f"{1e6 / parts['partners'][part]:,.0f}; on a texture {1e6 / parts['textured'][part]:,.0f}"

    goals = [
        ["Whole frames a second, as the encoders read them", "65,000", drawn("rendering")],
        ["The same as `H W 3` images", "65,000", drawn("whole_frames")],
        ["`vad` steps/s from every pixel, over the reference's from state", "0.15×", f"{theirs / ours:.2f}×"],
        _scale(rates),
    ]
    if sb3:
        goals.insert(3, ["The same over Stable-Baselines3's from pixels", "40×", f"{sb3['microseconds'] / ours:.0f}×"])
        setting += (
            f" Stable-Baselines3 {sb3['versions']['stable-baselines3']} makes {1e6 / sb3['microseconds']:.0f} steps/s, "
            f"and spends {sb3['stepping']:.0%} of its time in stepping and drawing MPE2."
        )
    arms = ("vad", "pixel", "cnn", "keypoints")
    speeds = table(["Arm", *arms], [["Steps/s", *(f"{1e6 / rates[arm]['microseconds']:,.0f}" for arm in arms)]])
    split = _split({f"µs on {task}": own for task, own in parts.items()})
    return "\n\n".join([setting, table(["Measure", "Goal", "Measured"], goals), speeds, split])


def _setting(numbers: dict[str, Any]) -> str:
    reference = numbers["reference"]
    return (
        f"Measured on {numbers['cores']} cores of an {numbers['cpu']}, with JAX {numbers['versions']['jax']}. The "
        f"reference is {reference['name']}, on one core: {reference['env_steps'] / reference['train_seconds']:,.0f} "
        "steps/s."
    )


def _scale(rates: dict[str, Any]) -> list[str]:
    many, few = rates["vad_4096"], rates["vad"]
    measured = f"{many['microseconds'] / few['microseconds']:.2f}×, {many['peak_gigabytes']:.1f} GB"
    return ["Time per step at 4,096 pixel environments over that at 32", "at most 1.2×, under 4 GB", measured]


def _split(columns: dict[str, dict[str, float]]) -> str:
    def rows(parts: dict[str, float]) -> dict[str, float]:
        return {
            "environment": parts["environment"],
            "rendering, to act": parts["rendering"],
            "encoder, to act": parts["encoder"],
            "pixel agent's update, without L_VAD": parts["pixel_update"],
            "L_VAD": parts["vad_update"] - parts["pixel_update"],
            **({"both teammates' updates": 2 * parts["teammate_update"]} if "teammate_update" in parts else {}),
            "the whole step, as it trains": parts["whole_step"],
        }

    each = [rows(parts) for parts in columns.values()]
    cells = [[name, *(f"{own[name]:.1f}" for own in each)] for name in each[0]]
    return table(["Part of a step of `vad`, timed alone", *columns], cells)


def mirror_speed_table(numbers: dict[str, Any]) -> str:
    times = {arm: own["microseconds"] for arm, own in numbers["rates"].items()}
    rows = [[f"`{arm}`", f"{own:.0f}", f"{own / times['pixel']:.2f}"] for arm, own in times.items()]
    return table(["Arm", "Microseconds a step", "Over `pixel`'s"], rows)
