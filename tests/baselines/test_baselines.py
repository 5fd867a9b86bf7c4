import ast

import marl_vad


def test_only_public_names_are_used(root):
    nodes = [node for file in root.glob("baselines/*.py") for node in ast.walk(ast.parse(file.read_text()))]
    imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert {module for module in imported if module.startswith("marl_vad")} == {"marl_vad"}
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "marl_vad"}
    assert used and used <= set(marl_vad.__all__)
