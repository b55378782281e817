import graphlib

import grimp


def test_no_module_imports_itself_through_others():
    """grimp also sees imports inside functions and those for type checkers."""
    graph = grimp.build_graph("lct_tf", "tff_pipelines", "experiments", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    imports["lct_tf"].remove("lct_tf.api")  # It only names the API for type checkers.
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 200
