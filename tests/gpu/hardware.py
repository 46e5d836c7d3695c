"""The plug-in of `make test-gpu`, which keeps a run on a real GPU going, and says what it did not get to."""

import faulthandler
import os
from collections import Counter, defaultdict

import pytest

TEST_SECONDS = 90  # after which a test is taken to hang
FIRST = ["vectors", "gpu", "gradients", "language", "host", "fuzz"]  # the other tests hardly use the GPU
OUTCOMES = ["passed", "failed", "skipped", "not run"]
STDERR = pytest.StashKey[int]()


def part_of(test):
    return test.partition("::")[0].removeprefix("tests/").partition("/")[0]


def pytest_configure(config):
    from lanewise import cuda

    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes most of the memory in each worker
    config.stash[STDERR] = os.dup(2)
    if hasattr(config, "workerinput"):
        cuda.synchronize()  # makes the real GPU the default, before any test brings in the stand-in
    else:
        config.pluginmanager.register(Tally())


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [*FIRST, part := part_of(item.nodeid)].index(part))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """End a worker that hangs, or whose context is ruined. xdist blames the test, and starts another."""
    from lanewise import cuda
    from lanewise.errors import CudaAPIError

    pytest_exception_interact(item)
    result = yield
    try:
        cuda.synchronize()
    except CudaAPIError as error:
        os.write(item.config.stash[STDERR], f"\n{item.nodeid} has ruined the context: {error}\n".encode())
        os._exit(1)
    except Exception:  # a failed check that the test did not wait for
        pass
    faulthandler.cancel_dump_traceback_later()
    return result


@pytest.hookimpl(trylast=True)
def pytest_exception_interact(node):
    """Start the watch for a hang, which pytest stops at each failure."""
    if isinstance(node, pytest.Item):
        faulthandler.dump_traceback_later(TEST_SECONDS, exit=True, file=node.config.stash[STDERR])


class Tally:
    """Ends the report with the outcomes in each part of the suite, and the files that were not finished."""

    def __init__(self):
        self.outcomes = {}

    def pytest_xdist_node_collection_finished(self, ids):
        self.outcomes = dict.fromkeys(ids, "not run") | self.outcomes

    def pytest_runtest_logreport(self, report):
        if (report.when == "call" or not report.passed) and self.outcomes.get(report.nodeid) != "failed":
            self.outcomes[report.nodeid] = report.outcome

    def pytest_unconfigure(self):
        parts = defaultdict(Counter)
        for test, outcome in self.outcomes.items():
            parts[part_of(test)][outcome] += 1
        print("\n| Part |", " | ".join(OUTCOMES), "|\n|---|" + "--:|" * len(OUTCOMES))
        for part, counts in parts.items():
            print(f"| {part} |", " | ".join(str(counts[outcome]) for outcome in OUTCOMES), "|")
        left = Counter(test.partition("::")[0] for test, found in self.outcomes.items() if found == "not run")
        if left:
            print(
                "\nThese did not get to run:", ", ".join(f"{count} in {file}" for file, count in left.items())
            )
