"""Study files and flags, read into nested tables."""

import re
from collections.abc import Sequence
from pathlib import Path

from marl_vad.config.files import read_toml
from marl_vad.config.parts import ENCODERS, GAMES, LOSSES
from marl_vad.config.settings import Table, UsageError, merge
from marl_vad.config.sources import locate, locate_part, summands
from marl_vad.legacy.formats import FORMAT_VERSION, is_stored_run, upgrade_settings
from marl_vad.studies.shipped import published_studies

_NAMED = re.compile(r"([\w.+-]+)=(.+)", re.DOTALL)
_USERS_OWN_KEYS = ("loss_options", "task_options", "algorithm_options", "options")


def read_config(path: Path, extending: Sequence[Path] = (), users_only: bool = False) -> Table:
    """A study file, laid over the one that it extends; or a published study, by its name.

    A run's own config.toml will do too: its arm and seed become a study of one. With `users_only`, the files that ship
    in the package count as empty.
    """
    if not path.is_file():
        path = published_studies().get(str(path).lower(), path)
    if users_only and path in published_studies().values():
        return {}
    written = _read_one(path)
    if (base := written.pop("extends", None)) is None:
        return written
    if not isinstance(base, str):
        raise UsageError(f"{path}: extends takes one name, in quotes")
    source = published_studies().get(base.strip().lower(), path.parent / Path(base).expanduser())
    if not source.is_file():
        raise UsageError(f"{path} extends {base!r}, which is no file, nor one of {', '.join(published_studies())}")
    if source.resolve() in (extending := [*extending, path.resolve()]):
        raise UsageError(f"{path} extends itself")
    return merge(read_config(source, extending, users_only), written)


def _read_one(path: Path) -> Table:
    written = _normalise(read_toml(path), path)
    if not written:
        raise UsageError(f"{path} holds no settings")
    if is_stored_run(written):
        written = upgrade_settings(written) | {"format_version": FORMAT_VERSION}
    written = located(written, path.parent)
    for one, many in (("arm", "arms"), ("seed", "seeds")):
        if one in written and many in written:
            raise UsageError(f"{path} has both {one} and {many}; keep one")
    if isinstance(written.get("agent"), dict) and written["agent"].keys() - {"loss_options"}:
        if not isinstance(written.get("arm"), str):
            raise UsageError(
                f"{path}: [agent] describes one arm, so it needs arm = NAME, or belongs under [define.NAME]"
            )
        written = merge(written, {"define": {written["arm"].lower(): {"agent": written["agent"]}}})
        del written["agent"]
    for one, many in (("arm", "arms"), ("seed", "seeds")):
        if one in written:
            written[many] = written.pop(one)
        if many in written and not isinstance(written[many], list):
            written[many] = [written[many]]
    return written


def locate_loss(loss: str, folder: Path) -> str:
    return "+".join(locate_part(name, folder) for name in summands(loss, LOSSES.names))


def named_loss(spelled: str, folder: Path = Path()) -> tuple[str, str]:
    """The two parts of `[NAME=]loss[+loss ...]`. A path may hold an = too, so one that exists is taken as it is."""
    if (named := _NAMED.fullmatch(spelled)) and not (folder / _files(spelled)[0]).is_file():
        return named[1], named[2]
    return "", spelled


def on_encoder(spelled: str) -> tuple[str, str]:
    """The two parts of `LOSSES[-ENCODER]`. No class has a - in its name."""
    losses, _, encoder = spelled.rpartition("-")
    return (losses, encoder.lower()) if encoder.lower() in ENCODERS.names else (spelled, "")


def _locate_arm(spelled: str, folder: Path) -> str:
    """An arm's files are those of the working folder if it has them, and otherwise those of `folder`."""
    if all(file.suffix != ".py" or file.is_file() for file in _files(named_loss(on_encoder(spelled)[0])[1])):
        return spelled
    losses, encoder = on_encoder(spelled)
    name, loss = named_loss(losses, folder)
    return (name and f"{name}=") + locate_loss(loss, folder) + (encoder and f"-{encoder}")


def _files(loss: str) -> list[Path]:
    return [Path(name.rpartition(":")[0]) for name in summands(loss, LOSSES.names)]


def located(table: Table, folder: Path, within: str = "") -> Table:
    """The table with its paths starting at `folder`, and its built-in names in lower case."""
    found: Table = {}
    for name, value in table.items():
        if isinstance(value, dict) and name not in _USERS_OWN_KEYS:
            found[name] = located(value, folder, name)
        elif isinstance(value, list):
            found[name] = [located({name: item}, folder, within)[name] for item in value]
        elif not isinstance(value, str):
            found[name] = value
        elif name in ("init_from", "images", "files"):
            found[name] = locate(value, folder)
        elif name in ("task", "algorithm") or (within, name) == ("encoder", "kind"):
            found[name] = locate_part(value, folder)
        elif name in ("arm", "arms", "like"):
            found[name] = _locate_arm(value.strip(), folder)
        else:
            found[name] = locate_loss(value, folder) if name == "loss" else value
    if isinstance(found.get("env"), str):
        if "task" in found:
            raise UsageError("give one of task and env")
        game = re.sub(r"^mpe_|_v[0-9]+$", "", found.pop("env").strip().lower().replace("-", "_"))
        found["task"] = GAMES.get(game, game)
    return found


def _normalise(table: Table, path: Path, arm_names: bool = False) -> Table:
    """Keys as flags spell them, or in another letter case, mean the same."""
    normal: Table = {}
    for key, value in table.items():
        name = key.lower() if arm_names else key.lower().replace("-", "_")
        if name in normal:
            raise UsageError(f"{path} sets {name} twice")
        nested = isinstance(value, dict) and name not in _USERS_OWN_KEYS
        normal[name] = _normalise(value, path, name in ("define", "seed_counts")) if nested else value
    return normal
