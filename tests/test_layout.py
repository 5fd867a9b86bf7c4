from collections import Counter


def test_no_folder_holds_more_than_a_fifth_of_the_package(root):
    lines = Counter()
    for path in (root / "marl_vad").glob("*/**/*.py"):
        lines[path.parent] += len(path.read_text("utf-8").splitlines())
    assert [folder for folder, count in lines.items() if count > lines.total() / 5] == []


def test_tests_mirror_the_package(root):
    package, tests = ({path.parent.name for path in root.glob(f"{top}/*/*.py")} for top in ("marl_vad", "tests"))
    assert package == tests - {"baselines"}
