from marl_vad import LaunchConfig, load_study
from marl_vad.launch import forecast


def test_the_pace_is_the_fastest_finished_seed_s(store, tmp_path, monkeypatch):
    monkeypatch.setattr(forecast.shipped, "RESULTS", tmp_path)
    study = load_study(settings={"task": "spread", "arms": ["vad"], "seeds": [0, 1, 2]})
    facts = (
        {"train_seconds": 599},
        {"train_seconds": 109},
        {"train_seconds": 0, "status": "failed", "error": "it turned NaN or infinite"},
    )
    for run, own in zip(study.runs, facts, strict=True):
        store(tmp_path / "suite/spread", run, lambda _: 0, **own)
    forecast._seconds_a_step.cache_clear()
    said = forecast.forecast({tmp_path / "new": study}, LaunchConfig(workers=1))
    forecast._seconds_a_step.cache_clear()
    assert said.startswith("3 to train: about 6 min of one core's time")  # 3 × (109 + 1) s, and 30 to compile
