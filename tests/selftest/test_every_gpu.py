"""The whole of `gpushim selftest`, on each generation of simulated GPU."""

import pytest

MACHINES = [
    "--gpu sm_52 --driver 12.9 --cublas 12",
    "--gpu sm_60 --driver 12.0 --cublas 11",
    "--gpu sm_61 --driver 13.0 --cublas 12",
    "--gpu sm_70 --driver 12.4 --cublas 12",
    "--gpu sm_75 --driver 13.4 --cublas 13",
    "--gpu sm_80 --driver 12.9 --cublas 12",
    "--gpu sm_86 --driver 13.0 --cublas 13",
    "--gpu sm_89 --driver 12.8 --cublas 12.8",
    "--gpu sm_90 --driver 12.9 --cublas 12",
    "--gpu sm_100 --driver 13.0 --cublas 13",
    "--gpu sm_120 --driver 13.0 --cublas 13",
]


@pytest.mark.parametrize("sim", MACHINES)
def test_every_family_passes(findings, disassemblers, sim):
    found = findings(sim, **disassemblers)
    assert (found["failures"], found["status"], found["refused"]) == ([], 0, [])
    unproved = found["families"]["skipped"] - found["families"]["passed"]
    assert unproved == {"toolkits"} | (set() if found["sm"] in (60, 86, 120) else {"sibling"})
    # Maxwell has next to none of the cases' instructions natively.
    assert len(found["families"]["passed"] - {"sibling", "native"}) == 33
    assert "native" in found["families"]["passed"] or found["sm"] == 52


@pytest.mark.parametrize("sim", [MACHINES[2], MACHINES[-1]])
@pytest.mark.parametrize(
    "families",
    [
        "matrices",
        "arithmetic comparisons conversions integers",
        "accesses atomics barriers warps",
        "native",
    ],
)
def test_every_case_passes(findings, sim, families):
    found = findings(sim, "--all", *families.split())
    assert (found["failures"], found["status"], found["skipped"]) == ([], 0, 0)
    assert found["passed"] > 100
