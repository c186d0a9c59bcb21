"""Print what share of the FMA peak llvm-mca predicts for the arm64 kernels' inner loops.

    python tests/benchmarks/arm_loops.py [--cc="zig cc"] [--mca=llvm-mca] [--cpus=cortex-a55]

The peak is that of a loop of nothing but independent FMAs in the same model. A model assumes that
every load hits the first cache. Only the loops with the most FMAs in each function are shown, since
the others are for the edges of a matrix.
"""

import argparse
import json
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

PACKAGES = Path(__file__).parents[2] / "repos/ck-ml/package"
FUNCTIONS = {
    "lib-gemm/src/kernel_neon.c": ["multiply_strip"],
    "lib-plan/src/cpu/vectors_baseline.c": ["multiply"],
}
ITERATIONS = 200


def assembly(compiler, source):
    meta = json.loads((PACKAGES / source.split("/")[0] / ".cm/meta.json").read_text())
    flags = [flag for flag in meta["build"]["flags"] if "$" not in flag]
    argv = [
        *compiler,
        "-O2",
        *flags,
        "-g0",
        f"-I{PACKAGES}/lib-gemm/include",
        "-S",
        PACKAGES / source,
    ]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*argv, "-o", "kernels.s"], cwd=folder, check=True)
        return Path(folder, "kernels.s").read_text()


def count_fmas(loop):
    return sum(line.startswith("fmla") for line in loop)


def count_spills(loop):
    """Loads and stores of vector registers on the stack."""
    return sum(bool(re.match(r"(ld|st)\w+\s+[qds]\d.*\[(sp|x29)\b", line)) for line in loop)


def inner_loops(text, function):
    """The blocks of a function that branch back to their own start, without that branch."""
    body = re.search(rf"^{function}:.*?^\.Lfunc_end", re.sub(r"\s*//.*", "", text), re.M | re.S)[0]
    for _, block in re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?)\t\w*b\S*\t(?:.*, )?\1\n", body, re.M):
        yield [line.strip() for line in block.splitlines() if not re.match(r"\t(\.|.*\.LBB)", line)]


def widest_loops(text, function):
    loops = list(inner_loops(text, function))
    sums = [len({line.split()[1] for line in loop if line.startswith("fmla")}) for loop in loops]
    return [loop for loop, count in zip(loops, sums, strict=True) if count == max(sums)]


def fmas_per_cycle(mca, cpu, loop):
    argv = [mca, "-mtriple=aarch64", f"-mcpu={cpu}", f"-iterations={ITERATIONS}"]
    text = "\n".join(["start:", *loop, "b.ne start"])
    report = subprocess.run(argv, input=text, check=True, capture_output=True, text=True).stdout
    return count_fmas(loop) * ITERATIONS / int(re.search(r"Total Cycles:\s*(\d+)", report)[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cc", default="clang --target=aarch64-linux-gnu")
    parser.add_argument("--mca", default="llvm-mca")
    parser.add_argument("--cpus", default="cortex-a55,cortex-a76")
    options = parser.parse_args()
    pure = [f"fmla v{number}.4s, v30.4s, v31.s[0]" for number in range(24)]
    peaks = {cpu: fmas_per_cycle(options.mca, cpu, pure) for cpu in options.cpus.split(",")}
    print(f"{'function':<18}", *(f"{name:>12}" for name in ("FMAs", "others", "spills", *peaks)))
    for source, functions in FUNCTIONS.items():
        text = assembly(shlex.split(options.cc), source)
        for function in functions:
            for loop in widest_loops(text, function):
                counts = count_fmas(loop), len(loop) + 1 - count_fmas(loop), count_spills(loop)
                shares = (fmas_per_cycle(options.mca, cpu, loop) / peaks[cpu] for cpu in peaks)
                cells = *(f"{count:>12}" for count in counts), *(f"{x:>12.0%}" for x in shares)
                print(f"{function:<18}", *cells)


if __name__ == "__main__":
    main()
