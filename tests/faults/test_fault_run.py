"""The fault run passes on the queue as it is, and fails on one that was sabotaged."""

import re
import sys
from random import Random

import pytest

from tests.faults.run.faults import KINDS, plan
from tests.faults.run.soak import ALLOWED, trend


@pytest.fixture
def fault_run(spawn, mongodb, tmp_path):
    def run(arguments, code):
        command = (sys.executable, "-m", "tests.faults.run", "--mongodb", mongodb, *arguments.split())
        return spawn(*command, env={"TMPDIR": tmp_path}).finish(280, code=code)

    return run


def total(output, name):
    return int(re.search(rf"^{name} +([\d,]+)$", output, re.MULTILINE)[1].replace(",", ""))


@pytest.mark.timeout(300)
def test_a_short_seed_with_every_kind_of_fault_has_no_violation(fault_run):
    output = fault_run(f"--seed 1 --jobs 3000 --faults {len(KINDS)} --gap 2", code=0)
    assert total(output, "adds acknowledged") >= 3000
    assert [total(output, f"  {kind}") for kind in KINDS] == [1] * len(KINDS)
    assert total(output, "  from ranges") > 0
    assert total(output, "  killed-by-a-job") > 0
    assert total(output, "timeouts") > 0
    assert total(output, "violations") == 0


SABOTAGED = {
    "token-guard": (
        "--jobs 1500 --faults 4 --gap 5 --lease 3 --kinds freeze-worker --killers 0 --patience 15",
        "stale_write|rerun",
    ),
    "repair": ("--jobs 240 --faults 0 --killers 0 --patience 10", "stuck"),
    "blame": ("--jobs 400 --faults 0 --lease 2", "blamed_for_another"),
    "abandoned-work": ("--jobs 1000 --faults 0 --killers 0", "alive_together"),
}


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.parametrize("sabotage", SABOTAGED)
def test_the_checker_catches_a_sabotaged_queue(fault_run, sabotage):
    arguments, rules = SABOTAGED[sabotage]
    assert re.search(rf"^({rules}):", fault_run(f"--seed 1 {arguments} --sabotage {sabotage}", code=1), re.MULTILINE)


def test_a_seed_decides_the_faults():
    assert plan(Random(1), 50, KINDS) == plan(Random(1), 50, KINDS) != plan(Random(2), 50, KINDS)


@pytest.mark.parametrize("figure", ALLOWED)
def test_the_soak_tells_a_leak_from_a_warm_up_and_a_spike(figure):
    assert trend(figure, [min(20 + sample, 60) + 100 * (sample % 50 == 0) for sample in range(300)])[2]
    assert not trend(figure, [60 + sample for sample in range(300)])[2]
