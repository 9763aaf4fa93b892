"""The pytest plugin that chooses the tests of `make test-lowest`.

Only slow tests reach Spark, a Kafka broker, a mail server, a browser, or a server that is stopped
or overloaded. Their further cases vary the input, so the first case of each is enough here.
"""

# Their slow tests are simulations on what the quick ones use too, or install packages afresh.
QUICK_ONLY = (
    "tests/deploy/",
    "tests/early_warning/",
    "tests/monitor/",
    "tests/stats/",
    "tests/explanations/",
    "tests/test_install.py",
)


def pytest_collection_modifyitems(config, items):
    chosen, others, seen = [], [], set()
    for item in items:
        test = item.nodeid.partition("[")[0]
        if not item.get_closest_marker("slow"):
            chosen.append(item)
        elif test in seen or test.startswith(QUICK_ONLY):
            others.append(item)
        else:
            seen.add(test)
            chosen.append(item)
    config.hook.pytest_deselected(items=others)
    items[:] = chosen
