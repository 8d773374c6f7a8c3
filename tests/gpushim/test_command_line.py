"""What all of `gpushim`'s commands have in common."""

import subprocess

import pytest
import shimmed
from places import GPUSHIM, SOURCE

COMMANDS = {
    "run",
    "fix",
    "report",
    "inspect",
    "doctor",
    "selftest",
    "lower",
    "prepare",
    "cache",
    "pack",
    "env",
}


def gpushim(*words):
    return shimmed.run(GPUSHIM, *words, preload=None)


def test_every_command_has_help_with_an_example_that_fits_a_terminal():
    listing = gpushim("--help").out.split("ubcommands:\n")[1].split("\n\n")[0]
    assert {line.split()[0] for line in listing.splitlines()} == COMMANDS
    for words in [[], *([command] for command in COMMANDS), ["pack", "check"]]:
        done = gpushim(*words, "--help")
        assert done.status == 0 and "Example" in done.out
        assert max(map(len, done.out.splitlines())) <= 80, done.out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("inspec app", "inspec is not a command\nSee `gpushim --help`"),
        ("pack chek x", "chek is not a command\nSee `gpushim pack --help`"),
        ("pack check", "pack is required\nSee `gpushim pack check --help`"),
    ],
)
def test_wrong_usage_is_named_with_where_to_find_help(words, message):
    done = gpushim(*words.split())
    assert (done.status, done.err) == (2, f"gpushim: {message}.\n")


@pytest.mark.parametrize(
    "words",
    [
        ["env"],
        ["--help"],
        ["report", SOURCE / "tests/gpushim/schema-1.jsonl", "--markdown"],
        ["inspect", GPUSHIM, "--gpu", "sm_60", "--driver", "12.4", "--json"],
    ],
    ids=lambda words: words[0],
)
def test_output_that_cannot_be_written_is_an_error(words):
    with open("/dev/full", "w") as full:
        done = subprocess.run([GPUSHIM, *words], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and "standard output: No space left" in done.stderr


@pytest.mark.parametrize(
    ("gpu", "driver", "words"),
    [("P100", "595", "driver 580 (CUDA 13.0) or earlier"), ("5090", "550", "(CUDA 12.8) or later")],
)
def test_a_driver_that_cannot_run_the_gpu_is_pointed_out(gpu, driver, words):
    assert words in gpushim("inspect", GPUSHIM, "--gpu", gpu, "--driver", driver).out
    assert "at all" not in gpushim("inspect", GPUSHIM, "--gpu", gpu, "--driver", "580").out
