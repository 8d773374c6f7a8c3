"""Real programs that inherit the preload behave as they do without it."""

import shutil

import pytest
import shimmed
from places import fetched

TRAINING = """
import torch
from torch.utils.data import DataLoader, TensorDataset

if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    inputs = torch.randn(256, 8)
    data = TensorDataset(inputs, inputs.sum(1, keepdim=True))
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    for epoch in range(3):
        for x, y in DataLoader(data, batch_size=16, shuffle=True, num_workers=2):
            loss = (model(x) - y).square().mean()
            model.zero_grad()
            loss.backward()
            for weights in model.parameters():
                weights.data -= 0.05 * weights.grad
        print(loss.item().hex())
"""
JAVA = """
public class Main {
  public static void main(String[] words) throws Exception {
    int nulls = 0;  // the JVM finds these by SIGSEGV
    for (int i = 0; i < 20000; i++) {
      try { (i % 100 == 0 ? null : "").length(); } catch (NullPointerException e) { nulls++; }
    }
    var sum = new java.util.zip.CRC32();
    sum.update("123456789".getBytes());
    long total = java.util.stream.LongStream.rangeClosed(1, 1000).parallel().sum();
    System.out.println(nulls + " " + total + " " + Long.toHexString(sum.getValue()));
    System.exit(new ProcessBuilder("sh", "-c", "exit 3").start().waitFor());
  }
}
"""


def same_both_ways(tmp_path, *command, files, env=None):
    """Runs the command in two folders that hold `files`, and gives its status and output."""
    runs = []
    for name, preload in (("alone", None), ("preloaded", shimmed.SHIM)):
        (tmp_path / name).mkdir()
        for file, text in files.items():
            (tmp_path / name / file).write_text(text)
        done = shimmed.run(*command, preload=preload, cwd=tmp_path / name, env=env)
        runs.append((done.status, done.out, done.err))
    assert runs[0] == runs[1]
    return runs[0][:2]


def needs(program):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")


def test_pytorch_trains_to_the_same_bits_with_dataloader_workers(tmp_path):
    python = fetched("pytorch") / "bin" / "python"
    # This build asks for a GPU, and the shim would say why there is none.
    env = {"CUDA_VISIBLE_DEVICES": "", "GPUSHIM_LOG": "quiet"}
    status, out = same_both_ways(
        tmp_path, python, "train.py", files={"train.py": TRAINING}, env=env
    )
    first, _, last = map(float.fromhex, out.split())
    assert status == 0 and last < first


def test_gcc_and_its_linker_plugin_make_the_same_program(tmp_path):
    needs("gcc")
    steps = "gcc -O2 -flto -frandom-seed=1 a.c -o a && cksum a && ./a"
    files = {"a.c": "int main(void) { return 7; }\n"}
    assert same_both_ways(tmp_path, "sh", "-c", steps, files=files)[0] == 7


def test_git_makes_packs_and_clones_the_same_history(tmp_path):
    needs("git")
    env = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "A", f"GIT_{role}_EMAIL": "a@example.com"}
        env |= {f"GIT_{role}_DATE": "2020-01-01T00:00:00Z"}
    steps = """git init -q && git add . && git commit -qm one && git gc -q &&
        git clone -q --no-local . copy && git -C copy log --format=%H && git -C copy grep text"""
    status, out = same_both_ways(tmp_path, "sh", "-c", steps, files={"a": "text\n"}, env=env)
    assert status == 0 and out.endswith("\na:text\n")


def test_a_jvm_loads_its_libraries_handles_its_signals_and_starts_a_child(tmp_path):
    needs("javac")
    done = same_both_ways(tmp_path, "java", "Main.java", files={"Main.java": JAVA})
    assert done == (3, "200 500500 cbf43926\n")
