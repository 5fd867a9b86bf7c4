import gc
import os
import subprocess
import sys
import tempfile
from concurrent.futures import Future
from importlib import metadata
from pathlib import Path

import pytest

# Tests run each program a few times at most, so they skip LLVM's optimisation. Test processes and the
# commands that they start share one compilation cache.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
if metadata.version("jaxlib") == "0.10.2":  # these halve the time to compile; an unknown flag is fatal
    os.environ["XLA_FLAGS"] += (
        " --xla_cpu_use_fusion_emitters=false --xla_cpu_opt_preset=FAST_COMPILE"
        " --xla_cpu_parallel_codegen_split_count=1 --xla_cpu_enable_concurrency_optimized_scheduler=false"
    )
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
os.environ["JAX_PLATFORMS"] = os.environ.get("MARL_VAD_TEST_PLATFORMS", "cpu")
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"  # as in training
os.environ["PJRT_NPROC"] = "2"
os.environ.setdefault(
    "JAX_COMPILATION_CACHE_DIR", str(Path(tempfile.gettempdir()) / f"marl-vad-tests-{Path.home().name}")
)
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
gc.set_threshold(50_000)  # as in the workers

from marl_vad import load_study  # noqa: E402
from marl_vad.launch.job import Job  # noqa: E402
from marl_vad.launch.worker import run_job  # noqa: E402

SLOW = (
    "test_add_an_encoder[docs]",
    "test_a_script_trains_and_logs",
    "test_a_run_of_format_2_scores_as_it_did_and_ends_as_it_would_have[spread]",
    "test_every_parameter_gets_a_gradient_and_every_first_ratio_is_one[vad-light",
    "test_two_agents_on_pixels_recall_a_cue_only_with_a_memory[none-qmix]",
    "test_a_batch_beyond_ulimit_is_refused",
    "test_an_unknown_partition_is_a_usage_error",
    "test_a_run_of_format_2_scores_as_it_did_and_ends_as_it_would_have[overcooked]",
    "test_a_half_finished_run_of_format_1_plays_as_it_did_and_resumes[VDN-vad]",
    "test_a_half_finished_run_of_format_1_plays_as_it_did_and_resumes[MAPPO-vad]",
    "test_a_run_of_format_1_opens_evaluates_and_resumes[vad-self]",
    "test_a_pixel_agent_and_its_teammate_learn_to_read_a_cue[vdn-pixel-keypoints]",
    "test_any_algorithm_goes_with_any_task_encoder_and_loss",
    "test_the_thesis_build_updates_and_its_loss_falls_on_a_fixed_batch",
    "test_two_devices_give_one_devices_numbers",
    "test_without_its_weights_vad_is_pixel",
    "test_bench_at_another_budget_trains_its_own_scale",
    "test_the_suite_s_arms_go_with_its_tasks",
    "test_ctrl_c_and_sigkill_lose_nothing_and_a_second_process_is_refused",
    "test_any_names_train_resume_evaluate_and_report",
    "test_a_shipped_agent_shows_its_masks_and_whom_it_copies",
    "test_dense_slots_learn_a_textured_world_and_start_a_task_of_the_suite",
    "test_a_users_clip_is_tracked_in_its_own_pixels_and_a_changed_one_is_refused",
    "test_savi_starts_where_vad_does_and_rational_measures_it",
    "test_probe_and_mirror_report_again_without_the_checkpoint",
    "test_learned_slots_follow_a_users_clip_at_the_side_that_is_asked_for",
    "test_a_pixel_agent_starts_from_the_encoder_and_the_report_counts_its_frames",
    "test_two_agents_on_pixels_recall_a_cue_only_with_a_memory[gru-qmix]",
    "test_every_parameter_gets_a_gradient_and_every_first_ratio_is_one[vad-changes2]",
    "test_seeds_that_are_queued_here_or_on_slurm_do_not_train_on_a_changed_file",
)
"""These run only with `pytest -m slow`."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The slowest files go first, so that both processes end together."""
    for item in items:
        if item.name.startswith(SLOW):
            item.add_marker("slow")
    items.sort(key=lambda item: item.path.name not in ("test_guides.py", "test_formats.py"))


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def smoke():
    """The smoke preset's config for one arm, with changes."""
    return lambda arm, seed=0, **changes: load_study("smoke", settings={"arms": [arm], "seeds": [seed]} | changes).runs[
        0
    ]


@pytest.fixture(scope="session")
def train():
    """Train seeds of one arm in this process, and return the first one's folder."""

    def run(out, *configs, **options):
        job = Job(configs, out, **options)
        assert run_job(job) == {}
        return job.folders[0].path

    return run


@pytest.fixture(scope="session")
def trained():
    """Train a run in memory. Returns its trainer, its first state and its last."""
    from marl_vad.algorithms.assembly import make_algorithm

    def run(config):
        trainer = make_algorithm(config)
        start = state = trainer.init(0)
        for _ in range(config.num_updates):
            state, _ = trainer.update(state)
        return trainer, start, state

    return run


@pytest.fixture(scope="session")
def store():
    """Write a finished run that never trained, whose return is a function of the share of its steps."""
    from marl_vad.config.schedule import evaluation_points
    from marl_vad.config.suite import task_version
    from marl_vad.storage.folder import RunFolder

    def write(out, config, returns, **facts):
        folder, points = RunFolder.of(out, config), evaluation_points(config.num_updates)
        folder.write_config(config)
        steps = [point * config.steps_per_update for point in points]
        folder.append("eval.csv", {"env_steps": steps, "return_mean": [returns(x / points[-1]) for x in points]})
        pace = {"env_steps": steps[-1], "steps_per_update": config.steps_per_update, "updates": points[-1]}
        times = {"train_seconds": 9.0, "eval_seconds": 1.0, "task_version": task_version(config.task)}
        folder.write_record({"status": "finished"} | pace | times | facts)
        return folder.path

    return write


@pytest.fixture(scope="session")
def command():
    """Run marl-vad as a user would."""

    def run(*arguments, **options):
        line = [sys.executable, "-m", "marl_vad", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, timeout=600, **options)

    return run


@pytest.fixture(scope="module")
def no_workers():
    """Commands train in this process, which has imported and traced most of what they need."""
    from marl_vad.launch.pool import Pool

    class Here:
        def submit(self, function, *arguments):
            future = Future()
            try:
                future.set_result(function(*arguments))
            except Exception as error:
                future.set_exception(error)
            return future

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Pool, "_worker", lambda self, index: Here())
        yield


@pytest.fixture(scope="session")
def contents():
    """Every file under a folder, with its bytes."""
    return lambda folder: {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def interrupt(monkeypatch):
    """Run a job until it is about to save a checkpoint past this step, as a kill would leave it."""
    from marl_vad.storage.checkpoints import Checkpoints

    def run(job, past):
        def save_or_stop(self, env_steps, state, save=Checkpoints.save):
            if env_steps > past:
                raise KeyboardInterrupt
            save(self, env_steps, state)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Checkpoints, "save", save_or_stop)
            run_job(job)
        return job.folders[0].path

    return run


@pytest.fixture(scope="session")
def game(smoke):
    """A config for one of the games in games.py."""

    def config(name, arm, **changes):
        small = {"task": f"games:{name}", "num_envs": 16, "eval_episodes": 64, "render": {"size": 16}}
        return smoke(arm, **small | changes)

    return config
